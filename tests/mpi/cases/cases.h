/* What the cases share. Each takes one number, checks every byte, and aborts the job if one is wrong. */
#pragma once

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#define WORLD MPI_COMM_WORLD
extern int rank, ranks;
extern char* program;

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char* file, int line, const char* condition);

/* A pattern that depends on the seed and on the offset. */
uint64_t* new_words(size_t count);
void fill(uint64_t* words, size_t count, uint64_t seed);
void check(const uint64_t* words, size_t count, uint64_t seed);

/* A field of a file in /proc/self, such as kibibytes("status", "VmRSS:"). */
long kibibytes(const char* file, const char* field);

/* Collective: rank 0 prints "name value". */
void report_largest(const char* name, long value);

/* crowd.c: many ranks */
void exchange(long reach);
void alltoall(long words);
void barriers(long rounds);

/* volume.c: many bytes, and many messages */
void transpose(long mebibytes);
void huge(long mebibytes);
void past_power(long exponent);
void flood(long messages);
void last_first(long messages);
void outrun(long messages);
void remap(long rounds);

/* matching.c */
void matching(long words);
void outlive(long milliseconds);
void threads(long rounds);
void claim_strided(long words);
void claim_synchronous(long words);
void cancel_send(long words);

/* one_sided.c */
void put_get(long words);
void flush_after_atomics(long words);
void contend(long rounds);
void share_window(long words);
void accumulate(long magnitude);
void accumulate_pair(long value);
void unaligned(long offset);

/* requests.c */
void send_modes(long words);
void abandon(long words);
void tight_buffer(long rounds);
void wildcards(long rounds);
void wait_for_a_mix(long rounds);
void fail_beside_a_pending_receive(long rounds);
void partitions(long words);
void post_many(long receives);

/* groups.c: communicators beyond the world */
void session(long rounds);
void spawn(long children);
void spawned(long unused);
void lose_child(long milliseconds);

/* epochs.c */
void epochs(long words);
void spin_beside_a_collective(long unused);
void absent_target(long milliseconds);
void readers_and_writers(long rounds);
void window_errors(long unused);
void leave_window(long unused);
void threads_in_window(long rounds);

/* reductions.c */
void every_accumulate(long elements);
void accumulate_run(long steps);
void mixed_accumulates(long rounds);
void tickets_among_sums(long rounds);

/* outage.c: connections that are reset */
void outage_midway(long milliseconds);
void outage_last(long milliseconds);
void outage_answered(long milliseconds);
void outage_unheeded(long milliseconds);
void outage_probed(long milliseconds);
void outage_put(long milliseconds);

/* rails.c: rails that are cut and mended */
void rails(long cuts);

/* join.c: programs that were started separately */
void serve(long clients);
void visit(long number);
