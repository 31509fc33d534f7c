// How a layer makes objects of a type that the layers above it extend.
#pragma once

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

template <typename T, typename Base>
class StoreOf : public Store<Base> {
public:
    T& take() override { return pool_.take(); }
    void give(Base& item) override {
        T* whole = static_cast<T*>(&item);
        std::destroy_at(whole);
        pool_.give(*std::construct_at(whole));
    }
    void shrink() override {
        pool_.shrink([](const T& item) { return item.is_vacant(); });
    }

    uint32_t size() const override { return pool_.size(); }
    T& operator[](uint32_t index) override { return pool_[index]; }

private:
    Pool<T> pool_;
};

}  // namespace weir
