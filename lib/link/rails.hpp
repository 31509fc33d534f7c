// A worker's rails, best first, and the address that names them.
#pragma once

#include <span>

#include "lib/base/address.hpp"
#include "lib/link/drivers.hpp"
#include "lib/link/presence.hpp"
#include "lib/link/rail.hpp"

namespace weir {

uint32_t most_cold_links(const Settings& settings);

class Rails {
public:
    Rails(Host& host, Drivers& drivers, Links& links, Watches& watches, const Inlets& inlets,
          bool shares_port);
    Rails(const Rails&) = delete;
    ~Rails() { close(); }

    // `listen` is a clean "host:port", or null.
    void open(const char* listen);
    // On return no transport holds a buffer or a pin.
    void close();

    const Address& address() const { return address_; }
    // Of the port that an address names, where a transport has a rail for each.
    static uint8_t advertised_position(const Address& address);
    // An address of this worker that names that port and no other, if it has room.
    std::optional<Address> address_at(uint8_t transport, uint8_t position, const weir_part& part) const;
    uint64_t incarnation() const { return wiring_.incarnation; }

    auto begin() const { return rails_.begin(); }
    auto end() const { return rails_.end(); }
    Rail& operator[](size_t index) const { return *rails_[index]; }
    size_t size() const { return rails_.size(); }
    // The cold ones too.
    template <typename Visit>
    void for_each(Visit&& visit) const {
        for (const auto& rail : rails_) {
            visit(*rail);
            if (rail->cold()) visit(*rail->cold());
        }
    }

    // These two are opened at first use.
    Rail& to_self() { return rail_for(drivers_.loopback()); }
    Rail& for_names() { return rail_for(drivers_.for_names()); }
    bool is_to_self(const Rail& rail) const { return &rail.driver == &drivers_.loopback(); }
    // The one on which this worker listens by name, or null.
    const Rail* listener() const { return listener_; }
    bool shares_port() const { return wiring_.listen_flags & WEIR_LISTEN_SHARED; }

    bool poll() {
        int moved = 0;
        for (Rail* rail : polled_) moved |= rail->poll();
        if (!spares_.empty()) [[unlikely]]
            moved |= poll_spares();
        return moved != 0;
    }
    // The next poll looks at every link, whatever a receive has hinted.
    void expect_any() {
        for_each([](Rail& rail) { rail.expect(nullptr); });
    }
    bool arm();
    Time due() const;
    void on_time(Time time);

private:
    Rail& rail_for(Driver& driver, const char* listen = nullptr);
    Rail& add(Driver& driver, const char* listen, bool is_advertised);
    void remove_last();
    void open_chosen(const char* listen);
    void open_siblings(std::span<const std::unique_ptr<Driver>> drivers);
    int poll_spares();
    void open_for_keep_alives();
    bool advertise(const Rail& rail);
    size_t part_room() const;  // for one more, once hints are cut

    Host& host_;
    Drivers& drivers_;
    Address address_ = Address::generate();
    const Rail::Wiring wiring_;
    std::vector<std::unique_ptr<Rail>> rails_;
    std::vector<Rail*> polled_;
    std::vector<Rail*> spares_;  // the rest: siblings of one that is advertised
    uint32_t spare_polls_ = 0;
    std::optional<Presence> presence_;
    const Rail* listener_ = nullptr;
    bool has_keep_alive_rail_ = false;
};

}  // namespace weir
