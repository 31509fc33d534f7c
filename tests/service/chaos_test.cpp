// Seeded kills, stops and partitions. Each operation ends once, and gives its buffer up for good.
#include <algorithm>
#include <cstring>
#include <map>

#include "tests/service/hosts.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

// Operations under way, each with a buffer that goes the moment it completes.
class Ledger {
public:
    struct Entry {
        size_t member;
        Bytes buffer;
        const uint8_t* expected = nullptr;  // what a success must leave in the buffer
    };

    explicit Ledger(weir_worker* worker) : worker_(worker) {}

    // Names are never reused, so a second completion cannot pass for another operation's.
    void* post(Entry entry, const std::function<weir_status(Bytes&, void*)>& call) {
        void* user = reinterpret_cast<void*>(++posted_);
        check(call(entry.buffer, user));
        entries_.emplace(user, std::move(entry));
        return user;
    }

    void collect(const std::function<void(size_t member, const weir_completion&)>& failed) {
        weir_completion completions[16];
        size_t count = 0;
        weir_wait(worker_, completions, std::size(completions), &count, 1);
        for (size_t i = 0; i < count; ++i) {
            const weir_completion& done = completions[i];
            auto node = entries_.extract(done.user);
            ASSERT_FALSE(node.empty()) << "an operation of kind " << done.kind << " completed twice";
            Entry& entry = node.mapped();
            ++endings_[done.status];
            if (done.status != WEIR_OK) {
                EXPECT_TRUE(done.error && *done.error);
                failed(entry.member, done);
            } else if (entry.expected) {
                EXPECT_EQ(done.length, entry.buffer.size());
                EXPECT_EQ(std::memcmp(entry.buffer.data(), entry.expected, entry.buffer.size()), 0)
                    << "kind " << done.kind << ", " << done.length << " bytes";
            }
            quarantine_.take(std::move(entry.buffer));
        }
    }

    size_t under_way(size_t member) const {
        return std::count_if(entries_.begin(), entries_.end(),
                             [&](const auto& entry) { return entry.second.member == member; });
    }
    bool empty() const { return entries_.empty(); }
    size_t ended(weir_status status) { return endings_[status]; }

    std::string summary() const {
        std::string text = fmt::format("{} operations", posted_);
        for (const auto& [status, count] : endings_)
            text += fmt::format(", {} {}", count, weir_status_name(status));
        return text;
    }

private:
    weir_worker* worker_;
    uintptr_t posted_ = 0;
    std::unordered_map<void*, Entry> entries_;
    std::map<weir_status, size_t> endings_;
    Quarantine quarantine_;
};

// Member 0 is this process. The bystander is never harmed, and must never notice.
class Storm {
public:
    static constexpr size_t members = 5, bystander = 1, half = 2 * MiB;

    explicit Storm(const Hosts& hosts) : hosts_(hosts) {
        for (size_t index = 1; index < members; ++index) start(index);
    }

    void run(size_t faults) {
        for (size_t fault = 0; fault < faults && !testing::Test::HasFailure(); ++fault) {
            for (const Time end = now() + dice_.below(60) * millisecond; now() < end; collect()) {
                for (size_t index = 1; index < members; ++index) {
                    if (ledger_.under_way(index) < 6) post(index);
                }
            }
            harm_or_mend(2 + dice_.below(members - 2));
        }
        for (size_t index = 1; index < members; ++index) mend(index);
        eventually([&] { return collect(), ledger_.empty(); });

        figure("{} kills, {} stops, {} partitions; {}", kills_, stops_, partitions_, ledger_.summary());
        EXPECT_GT(ledger_.ended(WEIR_OK), 0u);
        // One that was canceled keeps its slot until its peer answers, and that may just have been mended.
        eventually([&] { return collect(), worker_.counter("operations.used") == 0; });
        // A break that this end has not yet noticed may still cost one attempt.
        for (size_t index = 1; index < members; ++index) {
            eventually([&] { return !!answers(worker_, members_[index].peer); });
        }
        // By chance, no kill so far may have met an operation that had no deadline.
        const size_t lost = ledger_.ended(WEIR_ERR_PEER_LOST);
        ledger_.post({members - 1}, [&](Bytes&, void* name) {
            return weir_receive(worker_, members_[members - 1].peer, Responder::unheard, nullptr, 0, name,
                                nullptr);
        });
        start(members - 1);
        eventually([&] { return collect(), ledger_.empty(); });
        EXPECT_EQ(ledger_.ended(WEIR_ERR_PEER_LOST), lost + 1);
    }

private:
    struct Member {
        std::optional<Responder> process;
        weir_peer peer = 0;
        bool stopped = false, cut_off = false;
    };

    void start(size_t index) {
        Member& member = members_[index];
        if (member.peer) check(weir_peer_release(worker_, member.peer));
        member.process.emplace(
            Responder::Options{.settings = settings_, .half = half, .prepare = [&] { hosts_.enter(index); }});
        member.peer = worker_.add(member.process->address);
    }

    void harm_or_mend(size_t index) {
        Member& member = members_[index];
        if (member.stopped || member.cut_off) {
            if (dice_.one_in(3)) mend(index);
        } else if (dice_.one_in(2)) {
            ++kills_;
            start(index);
        } else if (Hosts::separable() && dice_.one_in(2)) {
            ++partitions_;
            hosts_.cut_off(index, member.cut_off = true);
        } else {
            ++stops_;
            member.stopped = true;
            member.process->stop();
        }
    }

    void mend(size_t index) {
        Member& member = members_[index];
        if (std::exchange(member.stopped, false)) member.process->resume();
        if (std::exchange(member.cut_off, false)) hosts_.cut_off(index, false);
    }

    void post(size_t index) {
        const weir_peer peer = members_[index].peer;
        const uint64_t key = members_[index].process->key;
        const size_t length = 1 + dice_.below(size_t{2} << dice_.below(20));
        const size_t offset = dice_.below(half - length);
        const uint8_t* source = &contents_[offset];
        auto options = sized<weir_options>();
        if (index != bystander && dice_.one_in(4)) options.timeout_ms = 1 + dice_.below(50);

        void* user = nullptr;
        switch (dice_.below(6)) {
            case 0:
                user = ledger_.post({index, Bytes(length), source}, [&](Bytes& bytes, void* name) {
                    return weir_get(worker_, peer, key, offset, bytes.data(), length, name, &options);
                });
                break;
            case 1:
                user = ledger_.post({index, Bytes(length)}, [&](Bytes& bytes, void* name) {
                    return weir_put(worker_, peer, key, half + offset, bytes.data(), length, name, &options);
                });
                break;
            case 2:
                user = ledger_.post({index, Bytes(8)}, [&](Bytes& bytes, void* name) {
                    const auto add = sized<weir_atomic_args>({.op = WEIR_ATOMIC_ADD,
                                                              .type = WEIR_UINT64,
                                                              .operand = &key,
                                                              .fetched = bytes.data()});
                    return weir_atomic(worker_, peer, key, half, &add, name, &options);
                });
                break;
            case 3:
                user = ledger_.post(
                    {index}, [&](Bytes&, void* name) { return weir_flush(worker_, peer, name, &options); });
                break;
            default: user = post_echo(index, source, length, options);
        }
        if (index != bystander && dice_.one_in(16)) weir_cancel(worker_, user);
    }

    void* post_echo(size_t index, const uint8_t* source, size_t length, weir_options options) {
        const weir_peer peer = members_[index].peer;
        // A request that failed gets no reply, so that wait needs a deadline.
        const auto limit = sized<weir_options>({.timeout_ms = index == bystander ? 0 : 200});
        options.flags = WEIR_WITH_DATA;
        options.data = next_tag_++;
        ledger_.post({index, Bytes(length), source}, [&](Bytes& bytes, void* name) {
            return weir_receive(worker_, peer, options.data, bytes.data(), length, name, &limit);
        });
        return ledger_.post({index, Bytes(source, source + length)}, [&](Bytes& bytes, void* name) {
            return weir_send(worker_, peer, Responder::echo, bytes.data(), length, name, &options);
        });
    }

    void collect() {
        ledger_.collect([](size_t member, const weir_completion& done) {
            EXPECT_NE(member, bystander) << done.error;
            EXPECT_NE(done.status, WEIR_ERR_PROTOCOL) << done.error;
            EXPECT_NE(done.status, WEIR_ERR_ACCESS) << done.error;
        });
    }

    const Hosts& hosts_;
    const Settings settings_ = Hosts::settings({"PEER_TIMEOUT=2s", "CONNECT_TIMEOUT=3s", "LOG=error"});
    const Bytes contents_ = pattern(half);
    Dice dice_;
    Context context_{settings_};
    Worker worker_{context_};
    Ledger ledger_{worker_};
    Member members_[members];
    uint64_t next_tag_ = Responder::first_reply;
    size_t kills_ = 0, stops_ = 0, partitions_ = 0;
};

TEST(Chaos, EachOperationEndsOnceAndOtherPeersCarryOn) {
    isolated([] {
        const Hosts hosts(Storm::members);
        hosts.enter(0);
        Storm(hosts).run(std::max<size_t>(25, scaled(200)));
    });
}

TEST(Chaos, AClientKilledDuringABulkPullFailsAlone) {
    constexpr size_t clients = 8;
    const size_t share = std::max(MiB, scaled(64 * MiB / clients));
    const Bytes contents = pattern(share);
    Dice dice;
    Context context(alone({"LOG=error"}));
    Worker server(context);
    Ledger ledger(server);
    std::optional<Responder> processes[clients];
    weir_peer peers[clients];
    Time pull_time = 0;

    // The first round kills nobody, and times the pull.
    for (size_t round = 0, victim = clients; round <= std::max<size_t>(4, scaled(16)); ++round) {
        for (size_t client = 0; client < clients; ++client) {
            if (round != 0 && client != victim) continue;
            peers[client] = server.add(processes[client].emplace(Responder::Options{.half = share}).address);
            ASSERT_TRUE(answers(server, peers[client]));
        }
        if (round != 0) victim = dice.below(clients);
        if (round == 1) processes[victim]->stop();  // so that one kill, at least, comes in time
        std::vector<Bytes> buffers(clients, Bytes(share));
        const auto request = sized<weir_options>({.flags = WEIR_WITH_DATA, .data = Responder::first_reply});
        for (size_t client = 0; client < clients; ++client) {
            const weir_peer peer = peers[client];
            ledger.post({client, std::move(buffers[client]), contents.data()}, [&](Bytes& bytes, void* user) {
                return round % 2
                           ? weir_get(server, peer, processes[client]->key, 0, bytes.data(), share, user,
                                      nullptr)
                           : weir_receive(server, peer, request.data, bytes.data(), share, user, nullptr);
            });
            if (round % 2) continue;
            ledger.post({client}, [&](Bytes&, void* user) {
                return weir_send(server, peer, Responder::fetch, nullptr, 0, user, &request);
            });
        }
        const auto collect = [&] {
            ledger.collect([&](size_t client, const weir_completion& done) {
                EXPECT_EQ(client, victim) << done.error;
                EXPECT_EQ(done.status, WEIR_ERR_PEER_LOST) << done.error;
            });
            return ledger.empty();
        };
        const Time start = now();
        for (const Time moment = start + pull_time * dice.below(100) / 200; now() < moment;) collect();
        if (round != 0) processes[victim]->kill();
        eventually(collect);
        pull_time = round == 0 ? now() - start : std::min(pull_time, now() - start);
    }
    figure("{}", ledger.summary());
    EXPECT_GT(ledger.ended(WEIR_ERR_PEER_LOST), 0u);
}

}  // namespace
}  // namespace weir::test
