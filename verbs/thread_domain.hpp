// Tells the driver that a worker's queues are never used by two threads at once. mlx5 then takes no locks,
// and gives them a doorbell of their own. A device that lacks such domains, or has run out, has the plain
// one.
#pragma once

#include "verbs/device.hpp"

namespace weir::verbs {

class ThreadDomain {
public:
    explicit ThreadDomain(const Device& device) : plain_(device.pd()) {
        ibv_td_init_attr no_options{};
        threads_.reset(ibv_alloc_td(&device.context(), &no_options));
        ibv_parent_domain_init_attr both{.pd = &plain_, .td = threads_.get()};
        if (threads_) parent_.reset(ibv_alloc_parent_domain(&device.context(), &both));
    }

    bool exists() const { return parent_ != nullptr; }
    ibv_pd& pd() const { return parent_ ? *parent_ : plain_; }

private:
    struct Freer {
        void operator()(ibv_td* threads) const { ibv_dealloc_td(threads); }
    };

    ibv_pd& plain_;
    std::unique_ptr<ibv_td, Freer> threads_;
    PdHandle parent_;
};

}  // namespace weir::verbs
