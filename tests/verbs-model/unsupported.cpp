// Calls that the model lacks. Left out, they would reach the real library with objects that are not its own.
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>

namespace {

int unsupported() { return errno = EOPNOTSUPP; }

std::nullptr_t no_object() {
    unsupported();
    return nullptr;
}

}  // namespace

int ibv_attach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return unsupported(); }
int ibv_detach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return unsupported(); }
int ibv_resize_cq(ibv_cq*, int) { return unsupported(); }
int ibv_query_ece(ibv_qp*, ibv_ece*) { return unsupported(); }
int ibv_set_ece(ibv_qp*, ibv_ece*) { return unsupported(); }
int ibv_rereg_mr(ibv_mr*, int, ibv_pd*, void*, size_t, int) { return unsupported(), IBV_REREG_MR_ERR_INPUT; }
int ibv_resolve_eth_l2_from_gid(ibv_context*, ibv_ah_attr*, uint8_t[6], uint16_t*) { return -unsupported(); }
int ibv_init_ah_from_wc(ibv_context*, uint8_t, ibv_wc*, ibv_grh*, ibv_ah_attr*) { return unsupported(), -1; }
int ibv_query_qp_data_in_order(ibv_qp*, ibv_wr_opcode, uint32_t) { return 0; }
ibv_ah* ibv_create_ah_from_wc(ibv_pd*, ibv_wc*, ibv_grh*, uint8_t) { return no_object(); }
ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp*) { return no_object(); }
ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, uint64_t, size_t, uint64_t, int, int) { return no_object(); }
ibv_context* ibv_import_device(int) { return no_object(); }
ibv_pd* ibv_import_pd(ibv_context*, uint32_t) { return no_object(); }
ibv_mr* ibv_import_mr(ibv_pd*, uint32_t) { return no_object(); }
ibv_dm* ibv_import_dm(ibv_context*, uint32_t) { return no_object(); }
