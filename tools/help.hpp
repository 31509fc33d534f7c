// What --help says above and below the options.
#pragma once

namespace weir::tool {

struct Help {
    const char* name;
    const char* summary;
    const char* examples;
};

namespace help {

inline constexpr Help program = {"weir", "Measure a network, find the bad cable, size a job, explain a hang.",
                                 R"(Examples:
  weir doctor                        is this host ready?
  weir perf send-lat --local         a first measurement
  weir run -- mpirun -n 64 ./app     an MPI program, over weir

Each subcommand has its own --help. The exit status is 0 when all is well, 1 after a fault
or a failure, and 2 when the command line could not be read.)"};

inline constexpr Help perf = {"perf", "Measure latency or bandwidth between two processes", R"(Examples:
  weir perf send-lat --local                  both ends on this host
  weir perf                                   a server: only the client needs options
  weir perf write-bw node2 -a --plot bw.svg   every size, with a picture
  weir perf send-bw node2 -d mlx5_0 -s 1M -D 10 -b --report_gbits
  weir perf read-bw node2 --verify            check every byte

As in perftest, send and write latency are half a round trip; read and atomic, a whole one.)"};

inline constexpr Help sweep = {"sweep", "Measure all pairs of a job's ranks, and name the slow ones",
                               R"(Examples:
  weir sweep --local 8 --html map.html
  mpirun --map-by node weir sweep --meet node1:18515 --html map.html
  srun --ntasks-per-node 1 weir sweep incast --meet node1:18515 -D 5

Rank 0 must run on the host that --meet names, and it alone prints.)"};

inline constexpr Help doctor = {"doctor", "Check this host's devices, limits and settings", R"(Examples:
  weir doctor
  weir doctor --transport verbs               fail unless verbs is usable
  srun --ntasks-per-node 1 weir doctor        with the limits that a job gets)"};

inline constexpr Help run = {"run", "Run an Open MPI or MPICH program over weir", R"(Examples:
  weir run -- mpirun -n 64 ./app
  weir run --transport tcp --set STATS=1 -- srun ./app
  weir run --dry-run -- mpirun -n 64 ./app    see what would be set)"};

inline constexpr Help plan = {"plan", "Say what a job will use, before it is launched", R"(Examples:
  weir plan --ranks 8192 --ranks-per-node 64
  weir plan --ranks 512 --ranks-per-node 32 --transport shmem,tcp --set MAX_CONNECTIONS=512)"};

inline constexpr Help stat = {"stat", "Explain a hung job, or show a process's budgets and counters",
                              R"(Examples:
  weir stat                                   whom this host's processes wait for
  weir stat 4242                              one process, whole
  srun --overlap --ntasks-per-node=1 -o %N.json weir stat --json; weir stat --merge *.json
  weir stat --prometheus >weir.prom)"};

inline constexpr Help fabric = {"fabric", "Check an InfiniBand subnet's cables, counters and manager",
                                R"(Examples:
  sudo weir fabric
  sudo weir fabric --width 4x --speed HDR --interval 1min
  sudo weir fabric --json >good.json; sudo weir fabric --baseline good.json
  sudo weir fabric --dot | dot -Tsvg >fabric.svg)"};

}  // namespace help
}  // namespace weir::tool
