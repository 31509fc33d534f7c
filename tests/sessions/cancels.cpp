#include "tests/sessions/cancels.hpp"

#include <cstring>

namespace weir::test {
namespace {

// No other receive matches it. The bits below choose the contents.
constexpr uint64_t doomed_tag = uint64_t{1} << 63;
constexpr uint8_t put_byte = 0x11;

}  // namespace

void Cancels::post(size_t peer) {
    switch (member_.random.below(8)) {
        case 0:
        case 1: return send(peer);
        case 2: return put(peer);
        case 3: return get(peer);
        case 4: {
            const weir_peer whom = member_.random.one_in(3) ? WEIR_ANY_PEER : member_.peers[peer];
            const auto flush = [&](void* user, const weir_options* options) {
                return weir_flush(member_.worker, whom, user, options);
            };
            return post(0, flush, [](const weir_completion&) {});
        }
        default: return receive();
    }
}

void Cancels::cancel_some() {
    std::erase_if(to_cancel_, [&](void* user) {
        if (!member_.random.one_in(3)) return false;
        const weir_status status = weir_cancel(member_.worker, user);
        if (status != WEIR_ERR_NOT_FOUND) check(status);
        return true;
    });
}

void Cancels::post(uint32_t flags, const Call& call, Member::Ending ending) {
    const auto doomed = [&](void* user, weir_options& options) {
        options.label = Member::may_end_early;
        options.timeout_ms = 1 + member_.random.below(20);
        if (member_.random.one_in(2)) to_cancel_.push_back(user);
        return call(user, &options);
    };
    member_.post(flags, doomed, std::move(ending));
}

size_t Cancels::pick_length() {
    Random& random = member_.random;
    return random.one_in(3) ? random.below(Window::scratch_size)
                            : Member::pick_length(random, Window::scratch_size);
}

// WEIR_DELIVERED, or one that no receive takes could rightly fail the close.
void Cancels::send(size_t to) {
    const uint64_t tag = doomed_tag | member_.random.next();
    const Span buffer = member_.borrow(pick_length());
    std::memcpy(buffer.data(), member_.contents(tag, buffer.size()).data(), buffer.size());
    const auto call = [&](void* user, const weir_options* options) {
        return weir_send(member_.worker, member_.peers[to], tag, buffer.data(), buffer.size(), user, options);
    };
    post(WEIR_DELIVERED, call,
         [=, this](const weir_completion&) { member_.give_back(buffer, buffer.size()); });
}

void Cancels::receive() {
    const Span buffer = member_.borrow(Window::scratch_size);
    const auto call = [&](void* user, const weir_options* options) {
        weir_options masked = *options;
        masked.ignore = ~doomed_tag;
        return weir_receive(member_.worker, WEIR_ANY_PEER, doomed_tag, buffer.data(), buffer.size(), user,
                            &masked);
    };
    post(0, call, [=, this](const weir_completion& done) {
        if (done.status == WEIR_OK)
            member_.expect_contents(buffer.first(done.length), done.tag,
                                    "a message that might have been canceled");
        member_.give_back(buffer, done.status == WEIR_OK ? done.length : buffer.size());
    });
}

void Cancels::put(size_t target) {
    const Ledger::Account& account = member_.ledger.accounts[target];
    const auto is_clean = [&](uint8_t byte) { return byte == 0 || byte == put_byte; };
    for (size_t at = 0; at < Window::scratch_size; at += 509) {
        member_.require(is_clean(account.window.scratch[at]), "a put's buffer was read after its completion");
    }
    const Span buffer = member_.borrow(pick_length());
    std::memset(buffer.data(), put_byte, buffer.size());
    const auto call = [&](void* user, const weir_options* options) {
        return weir_put(member_.worker, member_.peers[target], account.key, offsetof(Window, scratch),
                        buffer.data(), buffer.size(), user, options);
    };
    post(member_.random.one_in(2) ? WEIR_DELIVERED : 0, call,
         [=, this](const weir_completion&) { member_.give_back(buffer, buffer.size()); });
}

void Cancels::get(size_t target) {
    const Span buffer = member_.borrow(pick_length());
    const auto call = [&](void* user, const weir_options* options) {
        return weir_get(member_.worker, member_.peers[target], member_.ledger.accounts[target].key,
                        offsetof(Window, scratch), buffer.data(), buffer.size(), user, options);
    };
    post(0, call, [=, this](const weir_completion&) { member_.give_back(buffer, buffer.size()); });
}

}  // namespace weir::test
