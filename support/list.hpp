// An intrusive doubly linked list. An object joins one list for each hook that it inherits.
#pragma once

#include <cstddef>

namespace weir {

template <typename Tag = void>
struct Hook {
    Hook* next = nullptr;
    Hook* previous = nullptr;

    bool linked() const { return next != nullptr; }

    void unlink() {
        if (linked()) cut_out();
    }

    // It is known to be linked.
    void cut_out() {
        previous->next = next;
        next->previous = previous;
        next = nullptr;
    }

    void link_before(Hook& successor) {
        next = &successor;
        previous = successor.previous;
        previous->next = this;
        successor.previous = this;
    }
};

template <typename T, typename Tag = void>
class List {
public:
    using Node = Hook<Tag>;

    // Looks one ahead, so the loop's body may remove the present item, though no other.
    class Iterator {
    public:
        explicit Iterator(Node* at) : at_(at), next_(at->next) {}
        T& operator*() const { return static_cast<T&>(*at_); }
        void operator++() { *this = Iterator(next_); }
        bool operator!=(const Iterator& other) const { return at_ != other.at_; }

    private:
        Node* at_;
        Node* next_;
    };

    List() = default;
    List(const List&) = delete;
    List& operator=(const List&) = delete;

    bool empty() const { return head_.next == &head_; }
    T& front() { return static_cast<T&>(*head_.next); }
    const T& front() const { return static_cast<const T&>(*head_.next); }
    T* first() { return item(head_.next); }
    T* last() { return item(head_.previous); }
    T* after(T& element) { return item(node(element).next); }
    T* before(T& element) { return item(node(element).previous); }

    void push_back(T& element) { node(element).link_before(head_); }
    void push_front(T& element) { node(element).link_before(*head_.next); }

    // With no successor, at the back.
    void insert_before(T* successor, T& element) {
        node(element).link_before(successor ? node(*successor) : head_);
    }

    // Joins at the back, unless it is in a list of this kind already.
    void include(T& element) {
        if (!contains(element)) push_back(element);
    }

    T* pop_front() {
        T* element = first();
        if (element) remove(*element);
        return element;
    }

    // Moves all of `other` to the back.
    void take(List& other) {
        while (T* element = other.pop_front()) push_back(*element);
    }

    static bool contains(const T& element) { return static_cast<const Node&>(element).linked(); }
    static void remove(T& element) { node(element).unlink(); }

    Iterator begin() { return Iterator(head_.next); }
    Iterator end() { return Iterator(&head_); }

private:
    static Node& node(T& element) { return element; }
    T* item(Node* at) { return at == &head_ ? nullptr : static_cast<T*>(at); }

    Node head_{&head_, &head_};
};

}  // namespace weir
