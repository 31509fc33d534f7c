// The PML's calls, and what each kind of completion does to its request.
#pragma once

#include "request.h"

// send.c
int pml_send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
             mca_pml_base_send_mode_t mode, ompi_communicator_t* comm);
int pml_isend(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
              mca_pml_base_send_mode_t mode, ompi_communicator_t* comm, ompi_request_t** request);
int pml_isend_init(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                   mca_pml_base_send_mode_t mode, ompi_communicator_t* comm, ompi_request_t** request);
void on_sent(weir_request* request);

// receive.c
int pml_recv(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag, ompi_communicator_t* comm,
             ompi_status_public_t* status);
int pml_irecv(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag, ompi_communicator_t* comm,
              ompi_request_t** request);
int pml_irecv_init(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                   ompi_communicator_t* comm, ompi_request_t** request);
int pml_mrecv(void* buffer, size_t count, ompi_datatype_t* type, ompi_message_t** claimed,
              ompi_status_public_t* status);
int pml_imrecv(void* buffer, size_t count, ompi_datatype_t* type, ompi_message_t** claimed,
               ompi_request_t** request);
void on_received(weir_request* request, const weir_completion* completion);

static inline void describe_message(const weir_completion* completion, ompi_status_public_t* status) {
    status->MPI_SOURCE = (int)completion->data;
    status->MPI_TAG = (int)completion->tag;
    status->_cancelled = false;
    status->_ucount = completion->full_length;
}

// probe.c
int pml_iprobe(int rank, int tag, ompi_communicator_t* comm, int* found, ompi_status_public_t* status);
int pml_probe(int rank, int tag, ompi_communicator_t* comm, ompi_status_public_t* status);
int pml_improbe(int rank, int tag, ompi_communicator_t* comm, int* found, ompi_message_t** claimed,
                ompi_status_public_t* status);
int pml_mprobe(int rank, int tag, ompi_communicator_t* comm, ompi_message_t** claimed,
               ompi_status_public_t* status);
