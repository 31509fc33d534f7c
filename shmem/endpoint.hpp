// A worker's shared-memory side. Connections with recent traffic are hot, and polled directly. The writers
// of the rest ring a doorbell, as do those of cold links, so an idle link costs a poll nothing.
#pragma once

#include "shmem/cold_link.hpp"
#include "shmem/link.hpp"
#include "support/stream/endpoint.hpp"

namespace weir::shmem {

class Endpoint final : public stream::Endpoint {
public:
    static void check_usable(const weir_host& host);
    static void survey(const weir_host& host, weir_sink& sink);
    static void plan(const weir_host& host, uint64_t peers, uint64_t nodes, weir_sink& sink);

    Endpoint(const weir_host& host, const weir_endpoint_options& options, weir_endpoint_info& info);
    ~Endpoint() override { drop_links(); }

    weir_link* connect(const weir_dial& dial, weir_owner* owner);
    weir_link* connect_cold(const weir_dial& dial, weir_owner* owner);
    // An idle poll only reads, and leaves the chores until they are due. What it calls gives the core's int
    // too, so that those calls are jumps.
    int poll() {
        if (expected_) [[unlikely]]
            return poll_expected();
        return poll_all();
    }
    void expect(Link* link) {
        expected_ = link && link->hot_ ? link : nullptr;
        misses_ = 0;
    }
    bool arm();
    void counters(weir_sink& sink);

private:
    friend Link;
    friend ColdLink;

    std::unique_ptr<stream::Link> admit(Descriptor socket) override;
    std::unique_ptr<stream::Link> admit_cold(Descriptor socket) override;
    Descriptor reach(const weir_dial& dial) const;
    int poll_all() {
        for (Link& link : hot_) {
            if (link.has_record()) return had_lull_ ? take_lone(link) : poll_from(link);
        }
        had_lull_ = true;
        return are_chores_due() ? do_chores(false) : 0;
    }
    int poll_expected();
    int take_lone(Link& link);
    int poll_from(Link& first);
    bool are_chores_due() {
        return --polls_to_chores_ <= 0 || doorbell_.any.load(std::memory_order_relaxed) || has_notices();
    }
    int do_chores(bool moved);
    bool answer_doorbell();
    bool resume_stalled();
    void confirm_written();
    void cool_idle();
    void heat(Link& link);
    void cool(Link& link);

    // For the links.
    void enrol(Link& link);
    void forget(Link& link);
    void stall(Link& link);
    void stall(ColdLink& link);
    // A dialler's word after the reply, which encloses the inbox.
    void answer(int socket, std::span<const std::byte> word);
    void hasten_chores();

    InboxReader inbox_;
    Doorbell& doorbell_ = inbox_.shared().doorbell;
    List<Link, Incoming> hot_;
    List<Link, Written> written_;  // since the last fence
    List<Link, Stalled> stalled_;  // waiting for their readers
    List<ColdLink, Stalled> stalled_cold_;
    Link* expected_ = nullptr;  // a hot one, by the core's last hint
    uint8_t misses_ = 0;        // polls that have found nothing there
    uint8_t hinted_polls_ = 0;
    int polls_to_chores_ = 0;
    int polls_to_cooling_ = 0;  // beyond those
    bool had_lull_ = false;     // the last poll found no record
    bool napping_ = false;
    uint32_t last_cold_sender_ = 0;  // by name

    size_t hot_count_ = 0;
    size_t next_button_ = 0;
    uint64_t naps_ = 0;
    uint64_t wake_ups_sent_ = 0;
    const weir_part part_;
    Lanes lanes_in_;
    Lanes lanes_out_;
    std::array<List<Link, Incoming>, Doorbell::button_count> unwatched_;
};

}  // namespace weir::shmem
