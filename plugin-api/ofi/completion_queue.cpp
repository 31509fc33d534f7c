#include "completion_queue.hpp"

#include <cstdio>

#include "endpoint.hpp"

namespace weir::ofi {
namespace {

size_t entry_size(fi_cq_format format) {
    switch (format) {
        case FI_CQ_FORMAT_CONTEXT: return sizeof(fi_cq_entry);
        case FI_CQ_FORMAT_MSG: return sizeof(fi_cq_msg_entry);
        case FI_CQ_FORMAT_DATA: return sizeof(fi_cq_data_entry);
        case FI_CQ_FORMAT_TAGGED: return sizeof(fi_cq_tagged_entry);
        default: return 0;
    }
}

const char* explain(fid_cq*, int status, const void* sentence, char* buffer, size_t length) {
    const char* text = static_cast<const char*>(sentence);
    if (!text || !*text) text = weir_status_name(static_cast<weir_status>(status));
    if (!buffer || length == 0) return text;
    std::snprintf(buffer, length, "%s", text);
    return buffer;
}

}  // namespace

int CompletionQueue::open(Domain& domain, fi_cq_attr& attributes, fid_cq*& queue, void* context) {
    if (const uint64_t odd = attributes.flags & ~FI_AFFINITY) return refuse_flags(odd, "fi_cq_open");
    if (attributes.format == FI_CQ_FORMAT_UNSPEC) attributes.format = FI_CQ_FORMAT_CONTEXT;
    if (entry_size(attributes.format) == 0) return refuse(FI_ENOSYS, "a completion queue has no such format");
    if (const int error = check_wait_object(attributes.wait_obj)) return error;
    queue = new CompletionQueue(domain, attributes, context);
    return 0;
}

CompletionQueue::CompletionQueue(Domain& domain, const fi_cq_attr& attributes, void* context)
    : Member(domain, FI_CLASS_CQ, context),
      Waitable(domain, attributes.wait_obj),
      entry_size_(entry_size(attributes.format)) {
    using Self = CompletionQueue;
    static fi_ops_cq operations = {
        .size = sizeof operations,
        .read =
            [](fid_cq* queue, void* entries, size_t count) {
                Self& self = of(queue);
                if (!self.domain().needs_no_guard() || !self.is_simple()) [[unlikely]]
                    return self.read_guarded(entries, count);
                if (!self.endpoints_[0]->is_awake()) return ssize_t{-FI_EAGAIN};
                return self.read_simply(static_cast<fi_cq_tagged_entry*>(entries), count);
            },
        .readfrom =
            [](fid_cq* queue, void* entries, size_t count, fi_addr_t* sources) {
                return enter(queue, [&](Self& self) { return self.read(entries, count, sources); });
            },
        .readerr =
            [](fid_cq* queue, fi_cq_err_entry* entry, uint64_t) {
                return enter(queue, [&](Self& self) { return self.read_failure(*entry); });
            },
        .sread = [](fid_cq* queue, void* entries, size_t count, const void*,
                    int timeout_ms) { return of(queue).wait(entries, count, nullptr, timeout_ms); },
        .sreadfrom = [](fid_cq* queue, void* entries, size_t count, fi_addr_t* sources, const void*,
                        int timeout_ms) { return of(queue).wait(entries, count, sources, timeout_ms); },
        .signal = [](fid_cq* queue) { return of(queue).signal(); },
        .strerror = explain,
    };
    ops = &operations;
}

void CompletionQueue::hold(const fi_cq_tagged_entry& entry, fi_addr_t source, Failure failure) {
    reader_.room = 0;  // nothing may overtake it
    stirred_ = true;
    held_.push_back({entry, source, std::move(failure)});
}

void CompletionQueue::abort(bool lasting) {
    hold({}, FI_ADDR_NOTAVAIL, {});
    held_.back().abort = lasting ? Abort::lasting : Abort::once;
}

void CompletionQueue::drop_oldest() {
    if (++oldest_ * 2 < held_.size()) return;
    held_.erase(held_.begin(), held_.begin() + std::exchange(oldest_, 0));
}

[[gnu::noinline]] ssize_t CompletionQueue::read_guarded(void* entries, size_t count) {
    const auto held = guard();
    if (is_simple() && endpoints_[0]->is_awake())
        return read_simply(static_cast<fi_cq_tagged_entry*>(entries), count);
    return attempt([&] { return read(entries, count, nullptr); });
}

[[gnu::noinline]] ssize_t CompletionQueue::read_simply(fi_cq_tagged_entry* entries, size_t count) {
    Endpoint& endpoint = *endpoints_[0];
    weir_completion batch[Endpoint::batch_size];
    size_t polled = 0;
    endpoint.after_poll(weir_poll(endpoint.worker(), batch, std::size(batch), &polled));
    if (polled == 0) return -FI_EAGAIN;

    stirred_ = true;
    const uint32_t telling = endpoint.telling_labels(*this);
    const weir_completion* next = batch;
    fi_cq_tagged_entry* entry = entries;
    for (const weir_completion* const end = batch + std::min(polled, count); next != end; ++next, ++entry) {
        if (next->status != WEIR_OK || (next->label & telling) != FI_COMPLETION) [[unlikely]]
            break;
        fill_entry(*entry, *next, flags_of(*next));
    }
    const size_t filled = entry - entries;
    if (filled == polled) [[likely]]
        return filled;
    return read_rest({next, polled - filled}, entries, filled, count);
}

[[gnu::noinline]] ssize_t CompletionQueue::read_rest(std::span<const weir_completion> batch,
                                                     fi_cq_tagged_entry* entries, size_t filled,
                                                     size_t count) {
    reader_ = {reinterpret_cast<std::byte*>(entries + filled), nullptr, count - filled};
    handed_over_ = filled;
    return attempt([&] {
        for (const weir_completion& completion : batch) endpoints_[0]->complete(completion);
        return finish_read(entries, count, nullptr);
    });
}

ssize_t CompletionQueue::read(void* entries, size_t count, fi_addr_t* sources) {
    reader_ = {static_cast<std::byte*>(entries), sources, holds_any() ? 0 : count};
    for (Endpoint* endpoint : endpoints_) endpoint->progress();
    return finish_read(entries, count, sources);
}

ssize_t CompletionQueue::finish_read(void* entries, size_t count, fi_addr_t* sources) {
    reader_.room = 0;
    if (handed_over_ == 0) return holds_any() ? read_held(entries, count, sources) : -FI_EAGAIN;
    stirred_ = true;
    return std::exchange(handed_over_, 0);
}

ssize_t CompletionQueue::read_held(void* entries, size_t count, fi_addr_t* sources) {
    if (failure_is_next()) return -FI_EAVAIL;
    if (abort_is_next()) {
        if (held_[oldest_].abort == Abort::lasting) abort(true);
        drop_oldest();
        return -FI_ECONNABORTED;
    }
    reader_ = {static_cast<std::byte*>(entries), sources, count};
    while (reader_.room != 0 && holds_any() && !failure_is_next() && !abort_is_next()) {
        hand_over(held_[oldest_].entry, held_[oldest_].source);
        drop_oldest();
    }
    reader_.room = 0;
    return std::exchange(handed_over_, 0);
}

ssize_t CompletionQueue::read_failure(fi_cq_err_entry& entry) {
    if (!failure_is_next()) return -FI_EAGAIN;
    Held& held = held_[oldest_];
    std::memcpy(&entry, &held.entry, sizeof held.entry);  // the error entry begins as a tagged one
    entry.olen = held.failure.excess;
    entry.err = -error_code(held.failure.status);
    entry.prov_errno = held.failure.status;
    lent_sentence_ = std::move(held.failure.sentence);
    if (entry.err_data_size != 0 && entry.err_data) {
        std::snprintf(static_cast<char*>(entry.err_data), entry.err_data_size, "%s", lent_sentence_.c_str());
        entry.err_data_size = std::min(entry.err_data_size, lent_sentence_.size() + 1);
    } else {
        // The size stays 0, so a caller that reuses the entry doesn't lend this buffer back.
        entry.err_data = lent_sentence_.data();
        entry.err_data_size = 0;
    }
    drop_oldest();
    return 1;
}

// A signal releases every thread that is waiting or, if none is, the next one that would.
ssize_t CompletionQueue::wait(void* entries, size_t count, fi_addr_t* sources, int timeout_ms) {
    if (const int error = check_waiting()) return error;
    return attempt([&] {
        ssize_t result = -FI_EAGAIN;
        std::optional<uint64_t> answered;
        wait_until(timeout_ms, [&] {
            if (!answered) answered = signals_answered_;
            result = read(entries, count, sources);
            if (result != -FI_EAGAIN) return true;
            signals_answered_ = signals_;
            return signals_answered_ != *answered;
        });
        return result;
    });
}

int CompletionQueue::signal() {
    if (const int error = check_waiting()) return error;
    ++signals_;
    ring();
    return 0;
}

int CompletionQueue::try_wait() {
    if (const int error = check_waiting()) return error;
    const auto has_news = [this] {
        const uint64_t signals = signals_;
        return std::exchange(signals_answered_, signals) != signals || holds_any();
    };
    return prepare_sleep(has_news) ? 0 : -FI_EAGAIN;
}

}  // namespace weir::ofi
