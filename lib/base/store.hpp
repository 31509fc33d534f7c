// How a layer makes objects of a type that the layers above it extend.
#pragma once

#include <utility>

#include "lib/base/pool.hpp"

namespace weir {

template <typename Base>
class Store {
public:
    // Each comes as new.
    virtual Base& take() = 0;
    virtual void give(Base& item) = 0;
    // Returns to the heap what a past peak took.
    virtual void shrink() = 0;

    // Every slot, the free ones included.
    virtual uint32_t size() const = 0;
    virtual Base& operator[](uint32_t index) = 0;
    // Those in use. `visit` may give its item back.
    template <typename Visit>
    void for_each(Visit&& visit) {
        for (uint32_t at = 0; at < size(); ++at) {
            if (Base& item = (*this)[at]; !item.is_vacant()) visit(item);
        }
    }

protected:
    ~Store() = default;
};

// Each item is allocated alone, so that those that stay keep no others' memory.
template <typename T, typename Base>
class StoreOf : public Store<Base> {
public:
    T& take() override {
        if (!spares_.empty()) return static_cast<T&>(*spares_.pop_front());
        return *items_.emplace_back(std::make_unique<T>());
    }
    void give(Base& item) override {
        T* whole = static_cast<T*>(&item);
        std::destroy_at(whole);
        spares_.push_front(*std::construct_at(whole));
        ++given_;
    }
    void shrink() override {
        if (std::exchange(given_, 0) == 0) return;
        size_t kept = 0;
        std::erase_if(items_, [&](const std::unique_ptr<T>& item) {
            if (!item->is_vacant() || ++kept <= kept_spares) return false;
            List<Base>::remove(*item);
            return true;
        });
        if (items_.capacity() > 4 * items_.size()) items_.shrink_to_fit();
    }

    uint32_t size() const override { return items_.size(); }
    T& operator[](uint32_t index) override { return *items_[index]; }

private:
    static constexpr size_t kept_spares = 32;  // they serve when the heap has run out

    std::vector<std::unique_ptr<T>> items_;
    List<Base> spares_;
    size_t given_ = 0;
};

}  // namespace weir
