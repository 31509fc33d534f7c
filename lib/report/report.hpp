// The JSON reports. A field, once released, keeps its name and meaning.
#pragma once

#include <weir/weir.h>

#include <span>
#include <string>

namespace weir {

class Worker;

// On the progress thread's thread: it enters each worker's gate.
std::string report_workers(std::span<Worker* const> workers);
std::string report_process(int pid);
std::string report_host(const weir_context_options& options);
std::string report_plan(const weir_context_options& options, const weir_job& job);

}  // namespace weir
