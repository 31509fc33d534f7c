/* `hello` listens and prints its port; `hello HOST:PORT` greets it and prints the answer. */
#include <stdio.h>
#include <stdlib.h>
#include <weir/weir.h>

static void check(weir_status status) {
    if (status != WEIR_OK) fprintf(stderr, "hello: %s\n", weir_last_error()), exit(1);
}

/* Waits for the one operation under way, and gives its peer. */
static weir_peer finish(weir_worker* worker) {
    weir_completion done;
    for (size_t count = 0; count == 0;) check(weir_wait(worker, &done, 1, &count, WEIR_FOREVER));
    if (done.status != WEIR_OK) fprintf(stderr, "hello: %s\n", done.error), exit(1);
    return done.peer;
}

int main(int argc, char** argv) {
    weir_context* context;
    weir_worker* worker;
    weir_peer peer;
    uint16_t port;
    char text[64] = "";
    const weir_worker_options options = {.size = sizeof options, .listen = argc > 1 ? NULL : "127.0.0.1:0"};
    check(weir_context_open(NULL, &context));
    check(weir_worker_open(context, &options, &worker));

    if (argc > 1) {
        check(weir_peer_add_by_name(worker, argv[1], &peer));
        check(weir_send(worker, peer, 0, "hello, server", 13, NULL, NULL));
        finish(worker);
        check(weir_receive(worker, peer, 0, text, sizeof text - 1, NULL, WEIR_OPTIONS(.timeout_ms = 60000)));
        finish(worker);
    } else {
        check(weir_worker_port(worker, &port));
        printf("listening on port %u\n", port);
        fflush(stdout);
        check(weir_receive(worker, WEIR_ANY_PEER, 0, text, sizeof text - 1, NULL, NULL));
        peer = finish(worker);
        check(weir_send(worker, peer, 0, "hello, client", 13, NULL, NULL));
    }
    puts(text);
    check(weir_worker_close(worker, 60000)); /* delivers what was sent */
    check(weir_context_close(context));
}
