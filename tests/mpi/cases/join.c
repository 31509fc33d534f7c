/* A server and its clients have launchers of their own, and meet through the file "port". */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

enum { WORDS = 50000 };

void serve(long clients) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Open_port(MPI_INFO_NULL, port);
    FILE* file = fopen("port.part", "w");
    REQUIRE(file && fputs(port, file) >= 0 && fclose(file) == 0 && rename("port.part", "port") == 0);

    uint64_t* data = new_words(WORDS);
    for (long number = 0; number < clients; number++) {
        MPI_Comm link, merged;
        MPI_Status status;
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &link);
        MPI_Intercomm_merge(link, 0, &merged);
        MPI_Recv(data, WORDS, MPI_UINT64_T, MPI_ANY_SOURCE, MPI_ANY_TAG, merged, &status);
        REQUIRE(status.MPI_SOURCE == 1 && status.MPI_TAG == number);
        check(data, WORDS, number);
        fill(data, WORDS, ~number);
        MPI_Send(data, WORDS, MPI_UINT64_T, status.MPI_SOURCE, 0, merged);
        MPI_Comm_free(&merged);
        MPI_Comm_disconnect(&link);
    }
    MPI_Close_port(port);
    free(data);
}

void visit(long number) {
    char port[MPI_MAX_PORT_NAME] = "";
    FILE* file = NULL;
    while (!(file = fopen("port", "r"))) usleep(10000);
    REQUIRE(fgets(port, sizeof port, file) != NULL);
    fclose(file);

    MPI_Comm link, merged;
    uint64_t* data = new_words(WORDS);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &link);
    MPI_Intercomm_merge(link, 1, &merged);
    fill(data, WORDS, number);
    MPI_Sendrecv_replace(data, WORDS, MPI_UINT64_T, 0, number, 0, 0, merged, MPI_STATUS_IGNORE);
    check(data, WORDS, ~number);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&link);
    free(data);
}
