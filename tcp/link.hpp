// One TCP connection.
#pragma once

#include <memory>

#include "support/stream/link.hpp"
#include "tcp/inbox.hpp"
#include "tcp/outbox.hpp"
#include "tcp/routes.hpp"
#include "tcp/socket.hpp"

namespace weir::tcp {

class Endpoint;
struct Hot;
struct Due;

class Link final : public stream::Link, public Hook<Hot>, public Hook<Due> {
public:
    Link(Endpoint& endpoint, Descriptor socket, const Routes::Choice& route);

    static Link& of(weir_link* link) { return static_cast<Link&>(*link); }

    void* reserve(size_t length);
    void commit_more(size_t length) { outbox_->add({Prefix::Kind::frame, static_cast<uint16_t>(length)}); }
    void commit(size_t length);
    weir_status send_bulk(const weir_bulk& bulk, int& copied);
    size_t undelivered() const { return undelivered_bytes(socket()) + (outbox_ ? outbox_->unsent() : 0); }
    void probe() override;
    const Address& peer() const { return route_.address; }
    uint32_t rail() const;
    bool is_dialler() const { return route_.is_dialled; }

private:
    friend Endpoint;

    void start(stream::Enclosures* enclosed) override;
    void stop() noexcept override;
    void drain() override;
    bool probe_backlog() override;
    bool refused_by_firewall() const override { return was_refused_by_icmp(socket()); }
    bool break_if_silent() override;
    std::string describe_peer() const override { return peer().text(); }
    void note_answer() override;
    weir_status judge_dial(weir_status status) noexcept override;

    // For the endpoint. Each says whether anything moved.
    bool receive();
    bool send_and_retire();
    bool has_work() const;

    bool has_found_room() const;
    bool hold_outbox();
    void dispatch(bool is_full);
    bool write();
    void queue_receipts();
    void set_blocked(bool blocked);
    void update_interest();
    void give_up(int error);
    void ended(int error);

    Endpoint& endpoint_;
    const Routes::Choice route_;
    Inbox inbox_;
    std::unique_ptr<Outbox> outbox_;
    Pulse pulse_;
    uint32_t followers_ = 0;   // records after the first of the last burst
    uint64_t last_burst_ = 0;  // the endpoint's count of polls at its last frame
    uint64_t receipts_awaited_ = 0;
    uint32_t interest_ = 0;  // the events that the endpoint's epoll reports
    uint32_t streak_ = 0;    // while cold, reads that found something; while hot, those that found nothing
    int write_error_ = 0;
    bool blocked_ = false;
    bool said_again_ = false;
    bool silent_ = false;  // the pulse has stopped
};

}  // namespace weir::tcp
