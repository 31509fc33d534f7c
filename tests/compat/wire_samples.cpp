// Prints wire-2.hex from the structs of lib/. A purpose, verdict or kind that has no sample does not compile.
#include <fmt/ranges.h>

#include <list>
#include <map>
#include <utility>
#include <vector>

#include "lib/protocol/frames.hpp"
#include "lib/rma/frames.hpp"
#include "lib/session/frames.hpp"

namespace weir::wire {
namespace {

constexpr uint64_t tag = 7, data = 42, key = 9, offset = 16;
constexpr std::string_view payload = "weir-two";
constexpr size_t name_width = 20, line_width = 110;

// Bytes that the test learns from the worker, or fills in.
struct Variable {
    std::string_view name;
    size_t at, size;
};

using Variables = std::list<Variable>;

template <typename Struct, typename Member>
Variable vary(std::string_view name, Member Struct::*member) {
    const Struct sample{};
    return {name, static_cast<size_t>(bytes_of(sample.*member).data() - bytes_of(sample).data()),
            sizeof(Member)};
}

void print(std::string_view name, Bytes bytes, const Variables& variables, std::string_view tail) {
    std::map<size_t, Variable> by_place;
    for (const Variable& variable : variables) by_place[variable.at] = variable;
    std::vector<std::string> words;
    for (size_t at = 0; at < bytes.size();) {
        if (const auto found = by_place.find(at); found != by_place.end()) {
            words.push_back(fmt::format("<{}:{}>", found->second.name, found->second.size));
            at += found->second.size;
            continue;
        }
        size_t end = at;
        while (end < bytes.size() && bytes[end] == std::byte{} && !by_place.contains(end)) ++end;
        if (const size_t zeros = (end - at) / 8 * 8; at % 8 == 0 && zeros > 16) {
            words.push_back(fmt::format("00*{}", zeros));
            at += zeros;
            continue;
        }
        if (at % 8 == 0 || words.back().ends_with('>')) words.emplace_back();
        words.back() += fmt::format("{:02x}", static_cast<uint8_t>(bytes[at++]));
    }
    if (!tail.empty()) words.push_back(fmt::format("{:02x}", fmt::join(tail, "")));

    std::string line = fmt::format("{:{}}", name, name_width);
    for (const std::string& word : words) {
        if (line.size() + word.size() >= line_width)
            fmt::print("{}\n", std::exchange(line, std::string(name_width, ' ')));
        line += ' ' + word;
    }
    fmt::print("{}\n", line);
}

template <typename Frame>
void frame(std::string_view name, const Frame& sample, Variables variables = {}, std::string_view tail = {}) {
    variables.push_back({"taken", offsetof(AnyHead, taken), sizeof sample.head.taken});
    print(name, bytes_of(sample), variables, tail);
}

void print_samples(Purpose purpose) {
    const auto hello = [&](std::string_view name, Variables variables) {
        variables.insert(variables.end(),
                         {vary("nonce", &Hello::nonce), vary("signature", &Hello::signature)});
        print(name, bytes_of(Hello{.purpose = purpose}), variables, {});
    };
    Variables known = {vary("pid", &Hello::pid), vary("session", &Hello::session),
                       vary("sought", &Hello::sought), vary("address", &Hello::address),
                       vary("host", &Hello::host)};
    switch (purpose) {
        case Purpose::link:
            known.push_back(vary("port", &Hello::port));
            hello("hello", known);
            known.push_back(vary("earned", &Hello::earned));
            return hello("earned_hello", known);
        case Purpose::meet: return hello("meet", {});
        case Purpose::keep_alive: return hello("keep_alive", known);
        case Purpose::goodbye: known.push_back(vary("taken", &Hello::taken)); return hello("goodbye", known);
        case Purpose::stripe: known.push_back(vary("port", &Hello::port)); return hello("stripe", known);
    }
}

void print_samples(Verdict verdict) {
    const auto reply = [&](std::string_view name, Reply sample = {}, const Variables& variables = {}) {
        sample.verdict = verdict;
        print(name, bytes_of(sample), variables, {});
    };
    Variables known = {vary("pid", &Reply::pid), vary("nonce", &Reply::answered),
                       vary("challenge", &Reply::challenge), vary("host", &Reply::host),
                       vary("signature", &Reply::signature)};
    const Variable taken = vary("taken", &Reply::taken), address = vary("address", &Reply::address);
    switch (verdict) {
        using enum Verdict;
        case welcome: return reply("welcome", {}, known);
        case met: known.push_back(address); return reply("met", {}, known);
        case busy: return reply("busy");
        case wrong_worker: return reply("wrong_worker");
        case wrong_key: return reply("wrong_key");
        case wrong_version: return reply("wrong_version");
        case too_many_guests: return reply("too_many_guests");
        case unable: return reply("unable");
        case closed: reply("closed"); return reply("closed_with_count", {.has_detail = 1}, {taken});
        case alive:
            reply("alive", {.crowding = 1});
            return reply("alive_with_port", {.crowding = 1, .has_detail = 1}, {address});
        case forgotten: reply("forgotten"); return reply("forgotten_with_count", {.has_detail = 1}, {taken});
        case no_data: reply("no_data"); return reply("no_data_with_port", {.has_detail = 1}, {address});
        case stay_cold: return reply("stay_cold");
        case wanted: return reply("wanted", {.crowding = 1});
        case turned_away: return reply("turned_away");
        case full: return reply("full");
    }
}

void print_opens() {
    const auto in_terms = [](Variable variable) { return variable.at += offsetof(Open, terms), variable; };
    Variables variables = {vary("session", &Open::session), vary("response", &Open::response),
                           in_terms(vary("messages", &Credit::messages)),
                           in_terms(vary("bytes", &Credit::bytes))};
    Open open{.terms = std::bit_cast<Terms>(Credit{})};
    frame("open", open, variables);
    open.head.flags = Open::live;
    frame("open_live", open, variables);
    open.head.flags = Open::live | Open::closing;
    open.cut = 1, open.kept = 2;
    open.former = {.session = 3, .taken = 4, .promised = 5};
    frame("open_with_history", open, variables);
}

void print_credits() {
    const Variables amounts = {vary("messages", &Credit::messages), vary("bytes", &Credit::bytes)};
    frame("credit", Credit{}, amounts);
    frame("credit_held", Credit{{.flags = Credit::held}});
    frame("credit_request", Credit{.head = {.flags = Credit::request}, .wanted = 1024});
    frame("credit_answer", Credit{{.flags = Credit::answer}}, amounts);
    frame("credit_greed", Credit{.head = {.flags = Credit::request}, .wanted = 1U << 30});
    frame("credit_no_room", Credit{{.flags = Credit::answer | Credit::no_room}}, amounts);
}

void print_results() {
    const Variable operation = vary("operation", &Result::operation);
    frame("result", Result{}, {operation, vary("value", &Result::value)});
    for (const auto& [name, refusal] : {std::pair("no_such_key", Refusal::unknown_key),
                                        {"no_right", Refusal::no_right},
                                        {"out_of_bounds", Refusal::out_of_bounds},
                                        {"misaligned", Refusal::misaligned},
                                        {"no_storage", Refusal::no_storage}})
        frame(name, Result{{.code = static_cast<uint16_t>(refusal)}}, {operation});
}

void print_samples(Kind kind) {
    switch (kind) {
        case Kind::message:
            frame("message", Message{.head = {.flags = has_data}, .tag = tag, .data = data}, {}, payload);
            frame("untagged", Message{.head = {.flags = untagged}, .tag = tag}, {}, payload);
            return frame("untagged_wants_ack", Message{.head = {.flags = untagged | wants_ack}, .tag = tag},
                         {}, payload);
        case Kind::request_to_send:
            print("offer", bytes_of(Offer{}),
                  {vary("address", &Offer::address), vary("pledge", &Offer::pledge)}, {});
            return frame("request_to_send",
                         RequestToSend{.head = {.flags = has_data}, .tag = tag, .data = data},
                         {vary("length", &RequestToSend::length), vary("send", &RequestToSend::send)});
        case Kind::clear_to_send: {
            const Variable send = vary("send", &ClearToSend::send),
                           receive = vary("operation", &ClearToSend::receive);
            frame("fetched", ClearToSend{.head = {.flags = ClearToSend::fetched}, .length = payload.size()},
                  {send, receive});
            frame("clear_to_send",
                  ClearToSend{.head = {.flags = ClearToSend::last}, .length = payload.size()},
                  {send, receive});
            return frame(
                "clear_to_write",
                ClearToSend{.head = {.flags = ClearToSend::last | ClearToSend::rdma}, .key = 1},
                {send, receive, vary("length", &ClearToSend::length), vary("where", &ClearToSend::address)});
        }
        case Kind::data:
            frame("data", Data{}, {vary("operation", &Data::operation)}, payload);
            return frame("data_wants_ack", Data{{.flags = wants_ack}}, {vary("operation", &Data::operation)},
                         payload);
        case Kind::written: {
            const Variables variables = {vary("operation", &Written::receive),
                                         vary("length", &Written::length)};
            frame("written", Written{}, variables);
            return frame("written_wants_ack", Written{{.flags = wants_ack}}, variables);
        }
        case Kind::withdraw:
            frame("withdraw", Withdraw{}, {vary("send", &Withdraw::send)});
            frame("rewound", Withdraw{{.flags = Withdraw::rewound}});
            return frame("withdraw_matched", Withdraw{{.flags = Withdraw::matched}},
                         {vary("send", &Withdraw::send), vary("operation", &Withdraw::receive)});
        case Kind::decline:
            frame("decline", Decline{}, {vary("send", &Decline::send)});
            frame("decline_for_now", Decline{{.flags = Decline::for_now | Decline::last}},
                  {vary("send", &Decline::send)});
            frame("decline_stalled", Decline{{.flags = Decline::stalled}});
            return frame("decline_closing", Decline{{.flags = Decline::closing}},
                         {vary("send", &Decline::send)});
        case Kind::put:
            frame("put_in_usage", Put{.head = {.flags = in_usage}});
            return frame("put", Put{.key = key, .offset = offset, .length = payload.size()},
                         {vary("operation", &Put::operation)}, payload);
        case Kind::get:
            frame("get_in_usage", Get{.head = {.flags = in_usage}});
            return frame("get", Get{.key = key, .offset = offset, .length = payload.size()},
                         {vary("operation", &Get::operation)});
        case Kind::atomic:
            return frame("atomic",
                         Atomic{.head = {.flags = Atomic::fetch},
                                .op = WEIR_ATOMIC_COMPARE_SWAP,
                                .type = WEIR_UINT64,
                                .key = key,
                                .offset = offset,
                                .operand = 5,
                                .compare = 3},
                         {vary("operation", &Atomic::operation)});
        case Kind::fence: return frame("fence", Fence{}, {vary("operation", &Fence::operation)});
        case Kind::result: return print_results();
        case Kind::open: return print_opens();
        case Kind::ack:
            frame("ack", Ack{});
            frame("closing", Ack{{.flags = Ack::closing | wants_ack}}, {vary("kept", &Ack::kept)});
            frame("ping", Ack{{.flags = Ack::ping}});
            frame("bid", Ack{{.flags = Ack::promote}});
            frame("call_in", Ack{{.flags = Ack::call_in}});
            frame("unseen_uses", Ack{}, {vary("unseen", &Ack::unseen)});
            return frame("pong", Ack{{.flags = Ack::pong}});
        case Kind::bye:
            frame("bye", Bye{});
            frame("promoting_bye", Bye{{.flags = Bye::promoted}});
            return frame("last_bye", Bye{{.flags = Bye::closing}});
        case Kind::credit: return print_credits();
        case Kind::ask_lease: return frame("ask_lease", AskLease{.key = key});
        case Kind::lease:
            frame("lease",
                  Lease{.head = {.code = WEIR_ACCESS_READ | WEIR_ACCESS_WRITE},
                        .key = key,
                        .length = 64,
                        .remote_key = 1},
                  {vary("where", &Lease::address)});
            return frame("no_lease", Lease{.head = {.flags = Lease::unknown_key}, .key = key});
        case Kind::revoke: return frame("revoke", Revoke{.key = key});
        case Kind::revoked: return frame("revoked", Revoked{.key = key});
        case Kind::usage:
            frame("usage_of_a_get", Usage{.key = key, .gets = 1, .bytes_read = 8});
            return frame("usage", Usage{{}, key, 1, 2, 3, 4});
        case Kind::port: return frame("port", Port{{}, 25'000, {1, 2, 3}, {2, {4, 5}}, 3, 1});
        case Kind::keys: return frame("keys", Keys{{.code = 0x5}, {7, 0, 9}});
        case Kind::join: return frame("join", Join{{}, {1, 2, 3}});
        case Kind::slice:
            frame("slice", Slice{.target = 1, .at = 2});
            frame("slice_written", Slice{{.flags = Slice::written}});
            return frame("slice_of_put", Slice{{.flags = Slice::of_put}, key, 1, 2, 3});
        case Kind::landed:
            frame("landed", Landed{.region = 1});
            return frame("not_landed", Landed{{.flags = Landed::refused}});
    }
}

template <typename Enum>
void print_section(std::string_view heading) {
    fmt::print("\n# {}\n", heading);
    for (int value = 0; value <= UINT8_MAX; ++value) print_samples(static_cast<Enum>(value));
}

}  // namespace
}  // namespace weir::wire

int main() {
    using namespace weir::wire;
    fmt::print(
        "# Version {} of what workers say to each other. Once it is released, no entry changes.\n"
        "# An entry is a name, then hex, which may go on over indented lines.\n"
        "# <name:N> is N bytes that vary, and 00*N is N zeros. `check-wire --store` writes this file.\n",
        version);
    print_section<Purpose>("Hellos.");
    print_section<Verdict>("Replies.");
    print_section<Kind>(
        fmt::format("Frames. The tag is {}, the data {}, the key {}, the offset {}, and the payload \"{}\".",
                    tag, data, key, offset, payload));
}
