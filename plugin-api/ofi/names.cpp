#include "names.hpp"

#include <netdb.h>
#include <rdma/fabric.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "support/descriptor.hpp"

namespace weir::ofi {
namespace {

constexpr std::string_view name_mark = "//";  // a worker's address begins with its version
constexpr size_t longest_name = WEIR_ADDRESS_SIZE - name_mark.size() - 1;

bool is_local(const addrinfo& place) {
    sockaddr_in6 any_port{};
    std::memcpy(&any_port, place.ai_addr, place.ai_addrlen);
    any_port.sin6_port = 0;  // where IPv4 has it too
    const Descriptor trial =
        Descriptor::attempt([&] { return socket(place.ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
    return trial && bind(trial.get(), reinterpret_cast<const sockaddr*>(&any_port), place.ai_addrlen) == 0;
}

std::string with_port(const char* host, const char* port) {
    return std::strchr(host, ':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

// A peer's host keeps its name if that fits, so that each of its addresses is tried.
std::string name_of(const addrinfo& place, const char* peers_host) {
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo(place.ai_addr, place.ai_addrlen, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return with_port(peers_host && with_port(peers_host, port).size() <= longest_name ? peers_host : host,
                     port);
}

}  // namespace

weir_address resolve(const char* node, const char* service, uint64_t flags) {
    const bool is_source = flags & FI_SOURCE;
    weir_address address{};
    if (!is_source && node && !service && weir_address_from_text(node, &address) == WEIR_OK) return address;

    if (!node) node = "localhost";
    if (!service) service = "0";
    const addrinfo hints = {.ai_flags = flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0,
                            .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(node, service, &hints, &found))
        fail(WEIR_ERR_INVALID, "looking up {}: {}", with_port(node, service), gai_strerror(error));
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> list(found, freeaddrinfo);
    while (found && is_source && !is_local(*found)) found = found->ai_next;
    if (!found) fail(WEIR_ERR_INVALID, "{} is not an address of this host", node);

    const std::string name = name_of(*found, is_source ? nullptr : node);
    if (name.size() > longest_name) fail(WEIR_ERR_INVALID, "{} is too long for an address", name);
    std::copy(name.begin(), name.end(), std::copy(name_mark.begin(), name_mark.end(), address.bytes));
    return address;
}

const char* name_in(const weir_address& address) {
    const std::string_view bytes(reinterpret_cast<const char*>(address.bytes), sizeof address.bytes);
    return bytes.starts_with(name_mark) && bytes.back() == '\0' ? &bytes[name_mark.size()] : nullptr;
}

}  // namespace weir::ofi
