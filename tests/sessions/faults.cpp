#include "tests/sessions/faults.hpp"

#include <sys/socket.h>

#include <filesystem>

#include "tests/service/model.hpp"

namespace weir::test {
namespace {

bool is_connected_stream(int descriptor) {
    int type = 0;
    socklen_t type_size = sizeof type;
    sockaddr_storage peer{};
    socklen_t peer_size = sizeof peer;
    return getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 && type == SOCK_STREAM &&
           getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &peer_size) == 0;
}

std::vector<int> connected_streams() {
    std::vector<int> found;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        const int descriptor = std::stoi(entry.path().filename());
        if (is_connected_stream(descriptor)) found.push_back(descriptor);
    }
    return found;
}

}  // namespace

Breaker::Breaker() {
    for (const int socket : connected_streams()) older_.insert(socket);
}

std::vector<int> Breaker::sockets() const {
    std::vector<int> found = connected_streams();
    std::erase_if(found, [&](int socket) { return older_.contains(socket); });
    return found;
}

bool Breaker::break_socket(uint64_t choice) const {
    const std::vector<int> found = sockets();
    return !found.empty() && shutdown(found[choice % found.size()], SHUT_RDWR) == 0;
}

size_t Breaker::break_sockets() const {
    size_t broken = 0;
    for (const int socket : sockets()) broken += shutdown(socket, SHUT_RDWR) == 0;
    return broken;
}

#if WEIRTEST_VERBS
size_t Breaker::break_all() const {
    return break_sockets() + (model::loaded() ? verbs_model_find()->break_qps(VERBS_MODEL_PROCESS, 0) : 0);
}

void model::set_seed(uint64_t seed) {
    if (loaded()) verbs_model_find()->set("seed", std::to_string(seed).c_str());
}

void model::set_break_rate(double chance_per_request) {
    if (loaded()) verbs_model_find()->set("rc_break", std::to_string(chance_per_request).c_str());
}

uint64_t model::faults_injected() {
    return loaded() ? verbs_model_find()->counts(VERBS_MODEL_PROCESS).faults_injected : 0;
}

void model::isolate(size_t node, bool cut) {
    verbs_model_find()->drop_packets(VERBS_MODEL_FABRIC, static_cast<int>(node), cut);
    verbs_model_find()->drop_packets(static_cast<int>(node), VERBS_MODEL_FABRIC, cut);
}
#else
size_t Breaker::break_all() const { return break_sockets(); }
void model::set_seed(uint64_t) {}
void model::set_break_rate(double) {}
uint64_t model::faults_injected() { return 0; }
void model::isolate(size_t, bool) {}
#endif

}  // namespace weir::test
