#include "lib/session/names.hpp"

#include <arpa/inet.h>

#include "support/per_process.hpp"
#include "support/text.hpp"

namespace weir {
namespace {

constexpr size_t longest_name = 300;

std::vector<weir_part> look_up_parts(decltype(weir_transport::resolve) resolve, const std::string& name) {
    std::vector<weir_part> parts(8);
    size_t count = parts.size();
    weir_reason reason{};
    if (resolve(name.c_str(), parts.data(), &count, &reason) != WEIR_OK || count == 0)
        fail(WEIR_ERR_UNREACHABLE, "{}", reason.text);
    parts.resize(count);
    return parts;
}

bool has_numeric_host(const std::string& name) {
    in_addr address{};
    return inet_pton(AF_INET, name.substr(0, name.rfind(':')).c_str(), &address) == 1 ||
           (name.starts_with('[') && name.find(':') < name.find(']'));
}

}  // namespace

std::string clean_name(std::string_view typed, bool listening) {
    const size_t colon = typed.rfind(':');
    const std::string_view host = trim(typed.substr(0, colon));
    const auto port = parse_port(colon == std::string_view::npos ? "" : typed.substr(colon + 1));
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (!port || host.size() > longest_name || (host.find(':') != std::string_view::npos && !bracketed) ||
        (!listening && (host.empty() || *port == 0))) {
        fail(WEIR_ERR_INVALID,
             "'{}' is not a name: write host:port or [IPv6 address]:port, with a port up to 65535",
             typed.substr(0, 80));
    }
    // What is in brackets may name an interface, whose case matters.
    return fmt::format("{}:{}", bracketed ? std::string(host) : lower_case(host), *port);
}

weir_peer Names::add(std::string_view typed) {
    std::string text = clean_name(typed, false);
    if (const auto known = handles_.find(text); known != handles_.end()) {
        if (peers_.state_if_current(known->second)) {
            peers_.retain(known->second);
            return known->second;
        }
    }
    const weir_peer handle = peers_.add({});
    Session& session = peers_.state(handle);
    names_[handle].text = text;
    session.named_ = true;
    handles_[std::move(text)] = handle;
    return handle;
}

void Names::forget(const Session& session) {
    if (!session.named_) return;
    handles_.erase(names_.at(session.handle_).text);
    names_.erase(session.handle_);
}

void Names::pass_on(Session& heir) {
    if (heir.named_) names_.erase(heir.handle_);
    heir.named_ = true;
}

std::string Names::describe(const Session& session) {
    if (!session.named_) return peers_.describe(session);
    const std::string& text = names_.at(session.handle_).text;
    const bool met = peers_.address(session.handle_).identity() != 0;
    return met ? fmt::format("{}, {}", text, peers_.describe(session)) : text;
}

void Names::set_met(const Session& session, bool met) {
    if (!session.named_) return;
    Name& name = names_.at(session.handle_);
    name.met = met;
    if (!met) name.vain_meetings = 0;
}

bool Names::meet_again(const Session& session) {
    constexpr int most_vain_meetings = 4;
    if (!session.named_ || session.is_live()) return false;
    Name& name = names_.at(session.handle_);
    if (!name.met || ++name.vain_meetings > most_vain_meetings) return false;
    name.met = false;
    return true;
}

bool Names::resolve(const Session& session, const Rail& rail) {
    Name& name = names_.at(session.handle_);
    if (!name.parts.empty()) return true;
    if (!name.lookup) {
        Resolvers::Errand lookup(
            [resolve = rail.transport.resolve, text = name.text] { return look_up_parts(resolve, text); });
        // A number needs no name server, and must not queue behind the names that do.
        has_numeric_host(name.text) ? lookup.run_here() : per_process<Resolvers>().start(lookup);
        name.lookup = std::move(lookup);
    }
    if (!name.lookup->has_ended()) return false;
    name.parts = std::exchange(name.lookup, std::nullopt)->take();
    return true;
}

bool Names::try_next_part(const Session& session) {
    std::vector<weir_part>& parts = names_.at(session.handle_).parts;
    if (!parts.empty()) parts.erase(parts.begin());
    return !parts.empty();
}

}  // namespace weir
