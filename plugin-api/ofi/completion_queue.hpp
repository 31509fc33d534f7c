// Completions wait in weir's workers. A read moves them straight into the caller's array; only those that
// don't fit, that failed or that belong to another queue are held here.
#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "waitable.hpp"

namespace weir::ofi {

class CompletionQueue : public Member<CompletionQueue, fid_cq>, public Waitable {
public:
    struct Failure {
        weir_status status = WEIR_OK;
        size_t excess = 0;  // bytes that didn't fit the buffer
        std::string sentence;
    };

    static int open(Domain& domain, fi_cq_attr& attributes, fid_cq*& queue, void* context);

    bool is_in_use() const { return is_attached_or_awaited(); }
    int control(int command, void* value) { return describe_wait_object(wait_object(), command, value); }
    int try_wait();
    bool shows_data() const { return entry_size_ >= sizeof(fi_cq_data_entry); }

    void push(const fi_cq_tagged_entry& entry, fi_addr_t source) {
        if (reader_.room == 0) [[unlikely]]
            return hold(entry, source, {});
        hand_over(entry, source);
    }

    void hold(const fi_cq_tagged_entry& entry, fi_addr_t source, Failure failure);

    // Makes a read fail with FI_ECONNABORTED, in its turn, and again and again if it is `lasting`.
    void abort(bool lasting);

private:
    enum class Abort : uint8_t { none, once, lasting };

    struct Held {
        fi_cq_tagged_entry entry;
        fi_addr_t source;
        Failure failure;
        Abort abort = Abort::none;  // any other stands for no entry
    };

    // Where the read in progress takes its next entry.
    struct Reader {
        std::byte* entries;
        fi_addr_t* sources;
        size_t room;
    };

    CompletionQueue(Domain& domain, const fi_cq_attr& attributes, void* context);

    // Each format is a prefix of the tagged one.
    void hand_over(const fi_cq_tagged_entry& entry, fi_addr_t source) {
        std::memcpy(reader_.entries, &entry, entry_size_);
        if (reader_.sources) *reader_.sources++ = source;
        reader_.entries += entry_size_;
        --reader_.room;
        ++handed_over_;
    }

    bool holds_any() const { return !held_.empty(); }
    bool failure_is_next() const { return holds_any() && held_[oldest_].failure.status != WEIR_OK; }
    bool abort_is_next() const { return holds_any() && held_[oldest_].abort != Abort::none; }
    void drop_oldest();

    ssize_t read(void* entries, size_t count, fi_addr_t* sources);
    // The same where one endpoint is bound, entries are tagged and none is held, as under MPI.
    bool is_simple() const {
        return endpoints_.size() == 1 && entry_size_ == sizeof(fi_cq_tagged_entry) && !holds_any();
    }
    ssize_t read_simply(fi_cq_tagged_entry* entries, size_t count);
    ssize_t read_rest(std::span<const weir_completion> batch, fi_cq_tagged_entry* entries, size_t filled,
                      size_t count);
    ssize_t read_guarded(void* entries, size_t count);
    ssize_t finish_read(void* entries, size_t count, fi_addr_t* sources);
    ssize_t read_held(void* entries, size_t count, fi_addr_t* sources);
    ssize_t read_failure(fi_cq_err_entry& entry);
    ssize_t wait(void* entries, size_t count, fi_addr_t* sources, int timeout_ms);
    int signal();

    const size_t entry_size_;
    Reader reader_{};
    size_t handed_over_ = 0;
    std::vector<Held> held_;
    size_t oldest_ = 0;
    std::string lent_sentence_;
    std::atomic<uint64_t> signals_ = 0;
    uint64_t signals_answered_ = 0;
};

}  // namespace weir::ofi
