// The little that these tests ask of the verbs model. A build without verbs never has it loaded.
#pragma once

#include <string>

#if WEIRTEST_VERBS
#include "tests/verbs-model/control.h"
#endif

namespace weir::test::model {

#if WEIRTEST_VERBS
inline bool loaded() { return verbs_model_find() != nullptr; }
inline size_t queue_pairs() { return loaded() ? verbs_model_find()->counts(VERBS_MODEL_PROCESS).qps.now : 0; }
inline void use_node(size_t node) { verbs_model_find()->set("node", std::to_string(node).c_str()); }
inline void cut_off(size_t node, bool cut) {
    verbs_model_find()->drop_packets(0, static_cast<int>(node), cut);
    verbs_model_find()->drop_packets(static_cast<int>(node), 0, cut);
}
inline void use_adapters(size_t count) { verbs_model_find()->set("adapters", std::to_string(count).c_str()); }
inline size_t adapter(size_t node, size_t index) {
    return verbs_model_adapter(static_cast<int>(node), static_cast<int>(index));
}
#else
inline void use_adapters(size_t) {}
inline size_t adapter(size_t node, size_t) { return node; }
inline bool loaded() { return false; }
inline size_t queue_pairs() { return 0; }
inline void use_node(size_t) {}
inline void cut_off(size_t, bool) {}
#endif

}  // namespace weir::test::model
