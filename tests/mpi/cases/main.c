/* Workloads on which MPI transports have gone wrong, run out of memory or hung.
 * "cases NAME [N] [NAME [N]]..." runs each in turn, prints "name value" lines and exits 0 if all was right.
 * If the first is "session", it is the only one.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"

int rank, ranks;
char* program;

static const struct named_case {
    const char* name;
    void (*run)(long);
    long usual;
} cases[] = {
    {"preconnect", exchange, 1 << 30},
    {"neighbours", exchange, 4},
    {"alltoall", alltoall, 256},
    {"barriers", barriers, 10000},
    {"transpose", transpose, 256},
    {"huge", huge, 4200},
    {"past-power", past_power, 32},
    {"flood", flood, 20000},
    {"last-first", last_first, 100000},
    {"outrun", outrun, 10000000},
    {"remap", remap, 60},
    {"matching", matching, 100000},
    {"outlive", outlive, 2500},
    {"threads", threads, 300},
    {"put-get", put_get, 300000},
    {"flush-after-atomics", flush_after_atomics, 1 << 20},
    {"contend", contend, 500},
    {"serve", serve, 8},
    {"visit", visit, 0},
    {"share-window", share_window, 1000},
    {"accumulate", accumulate, 12},
    {"accumulate-pair", accumulate_pair, 9},
    {"unaligned", unaligned, 5},
    {"claim-strided", claim_strided, 100},
    {"claim-synchronous", claim_synchronous, 100},
    {"cancel-send", cancel_send, 100},
    {"send-modes", send_modes, 70000},
    {"abandon", abandon, 70000},
    {"tight-buffer", tight_buffer, 50},
    {"wildcards", wildcards, 20},
    {"fail-beside-pending", fail_beside_a_pending_receive, 8},
    {"spin-beside-collective", spin_beside_a_collective, 0},
    {"wait-for-a-mix", wait_for_a_mix, 20},
    {"tickets-among-sums", tickets_among_sums, 300},
    {"partitions", partitions, 3000},
    {"post-many", post_many, 2000},
    {"session", session, 3},
    {"spawn", spawn, 2},
    {"spawned", spawned, 0},
    {"lose-child", lose_child, 700},
    {"epochs", epochs, 70000},
    {"absent-target", absent_target, 20000},
    {"readers-and-writers", readers_and_writers, 20},
    {"window-errors", window_errors, 0},
    {"leave-window", leave_window, 0},
    {"threads-in-window", threads_in_window, 100},
    {"every-accumulate", every_accumulate, 40000},
    {"accumulate-run", accumulate_run, 2000},
    {"mixed-accumulates", mixed_accumulates, 100},
    {"outage-midway", outage_midway, 300},
    {"outage-last", outage_last, 300},
    {"outage-answered", outage_answered, 300},
    {"outage-unheeded", outage_unheeded, 300},
    {"outage-probed", outage_probed, 300},
    {"outage-put", outage_put, 300},
    {"rails", rails, 2},
};

void give_up(const char* file, int line, const char* condition) {
    fprintf(stderr, "rank %d: %s:%d: not true: %s\n", rank, file, line, condition);
    MPI_Abort(WORLD, 1);
    abort();
}

static uint64_t word(uint64_t seed, size_t i) { return (seed + 1) * 0x9e3779b97f4a7c15u + i; }

uint64_t* new_words(size_t count) {
    uint64_t* words = malloc((count + 1) * sizeof *words);
    REQUIRE(words != NULL);
    return memset(words, 0xee, count * sizeof *words);
}

void fill(uint64_t* words, size_t count, uint64_t seed) {
    for (size_t i = 0; i < count; i++) words[i] = word(seed, i);
}

void check(const uint64_t* words, size_t count, uint64_t seed) {
    for (size_t i = 0; i < count; i++) REQUIRE(words[i] == word(seed, i));
}

long kibibytes(const char* file, const char* field) {
    char text[256];
    snprintf(text, sizeof text, "/proc/self/%s", file);
    FILE* stream = fopen(text, "r");
    REQUIRE(stream != NULL);
    long value = -1;
    while (fgets(text, sizeof text, stream)) {
        if (strncmp(text, field, strlen(field)) == 0) value = atol(text + strlen(field));
    }
    fclose(stream);
    REQUIRE(value >= 0);
    return value;
}

void report_largest(const char* name, long value) {
    long largest = 0;
    MPI_Reduce(&value, &largest, 1, MPI_LONG, MPI_MAX, 0, WORLD);
    if (rank == 0) printf("%s %ld\n", name, largest);
}

static const struct named_case* find(const char* name) {
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(name, cases[i].name) == 0) return &cases[i];
    }
    fprintf(stderr, "no case \"%s\"; there are:", name);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) fprintf(stderr, " %s", cases[i].name);
    fputc('\n', stderr);
    exit(2);
}

int main(int argc, char** argv) {
    const int level = strncmp(find(argc > 1 ? argv[1] : "")->name, "threads", 7) == 0 ? MPI_THREAD_MULTIPLE
                                                                                      : MPI_THREAD_SINGLE;
    int provided = 0;
    program = argv[0];
    if (strcmp(argv[1], "session") == 0) return session(2), 0; /* with no MPI_Init */
    if (getenv("WITH_TOOL")) MPI_T_init_thread(level, &provided);
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    for (char** argument = argv + 1; *argument;) {
        const struct named_case* chosen = find(*argument++);
        const long number = *argument && isdigit(**argument) ? atol(*argument++) : chosen->usual;
        MPI_Barrier(WORLD);
        const double start = MPI_Wtime();
        chosen->run(number);
        if (rank == 0) printf("%s_seconds %.3g\n", chosen->name, MPI_Wtime() - start);
    }
    return MPI_Finalize();
}
