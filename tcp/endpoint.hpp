// A worker's TCP side. The busiest few sockets are hot, and read directly; the rest are found by epoll.
#pragma once

#include <sys/epoll.h>

#include "support/stream/endpoint.hpp"
#include "tcp/batching.hpp"
#include "tcp/link.hpp"
#include "tcp/read_pace.hpp"
#include "tcp/routes.hpp"
#include "tcp/shared_port.hpp"

namespace weir::tcp {

class Endpoint final : public stream::Endpoint {
public:
    static uint32_t wanted_links(const weir_host& host, bool is_service = false);
    static void check_usable(const weir_host& host);
    static void survey(const weir_host& host, weir_sink& sink);
    static void plan(const weir_host& host, uint64_t peers, uint64_t nodes, weir_sink& sink);

    Endpoint(const weir_host& host, const weir_endpoint_options& options, weir_endpoint_info& info);
    ~Endpoint() override { drop_links(); }

    weir_link* connect(const weir_dial& dial, weir_owner* owner);
    int poll();
    bool arm();
    void counters(weir_sink& sink) const;
    const std::vector<weir_rail>& rails() const { return rails_; }
    // The one that has this socket's own IP.
    uint32_t rail_of(int socket) const;

private:
    friend Link;
    friend stream::Watch<Endpoint>;

    // Adopts the callers that the others at its port pass on.
    struct Sharing {
        template <typename... Args>
        explicit Sharing(Endpoint& own, const Args&... args) : endpoint(own), share(args...) {
            watch.set(share.bell(), EPOLLIN);
        }
        void ready(uint32_t events);

        Endpoint& endpoint;
        PortShare share;
        stream::Watch<Sharing> watch{endpoint.core(), *this};
    };

    std::unique_ptr<stream::Link> admit(Descriptor socket) override;
    bool pass_on(Descriptor& socket, const stream::Greeting& hello) override;
    Address listen(const weir_host& host, const weir_endpoint_options& options,
                   const std::vector<Address>& places);
    void ready(uint32_t events);
    bool read_sockets();
    bool poll_hot();
    bool are_all_amid_payloads();
    bool cold_turn() const;
    bool poll_cold();
    bool send_due();
    void heat(Link& link);
    void cool(Link& link);

    // For the links.
    void set_interest(Link& link, uint32_t events);
    void drop_interest(Link& link) noexcept;
    void forget(Link& link);
    std::unique_ptr<Outbox> take_outbox();
    void recycle(std::unique_ptr<Outbox> outbox);

    const SocketOptions options_;
    Routes routes_;
    std::vector<weir_rail> rails_;
    std::vector<IpAddress> entrances_;  // if any, the only IPs at which callers are taken
    Descriptor epoll_;
    stream::Watch<Endpoint> epoll_watch_;
    std::unique_ptr<Sharing> sharing_;
    std::unique_ptr<ReadBuffer> read_buffer_;
    std::vector<std::unique_ptr<Outbox>> spare_outboxes_;
    Lender lender_;
    Batching batching_;
    ReadPace read_pace_;

    List<Link, Hot> hot_;
    List<Link, Due> due_;  // links with something to write or to report
    size_t hot_count_ = 0;
    size_t cold_count_ = 0;
    uint64_t polls_ = 1;
    uint64_t turns_ = 0;        // polls that were due to read
    uint64_t eager_until_ = 0;  // until this turn, every one asks epoll
    uint64_t writes_ = 0;
};

}  // namespace weir::tcp
