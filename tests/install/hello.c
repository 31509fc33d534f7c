/* A stranger's program: one message between two workers. Prints it, and the transport that carried it. */
#include <stdio.h>
#include <stdlib.h>
#include <weir/weir.h>
#ifdef WITH_ALLOCATOR
#include <weir/alloc.h>
#endif

static void check(weir_status status) {
    if (status == WEIR_OK) return;
    fprintf(stderr, "%s: %s\n", weir_status_name(status), weir_last_error());
    exit(1);
}

int main(void) {
    weir_context* context;
    weir_worker *sender, *receiver;
    weir_address address;
    weir_peer peer;
    char space[8] = "";
    void* text = space;
    check(weir_context_open(NULL, &context));
#ifdef WITH_ALLOCATOR
    weir_allocator* allocator;
    check(weir_allocator_open(context, NULL, &allocator));
    check(weir_allocate(allocator, sizeof space, 0, &text));
#endif
    check(weir_worker_open(context, NULL, &sender));
    check(weir_worker_open(context, NULL, &receiver));
    check(weir_worker_address(receiver, &address));
    check(weir_peer_add(sender, &address, &peer));
    check(weir_send(sender, peer, 1, "hello", sizeof "hello", NULL, WEIR_OPTIONS(.flags = WEIR_QUIET)));
    check(weir_receive(receiver, WEIR_ANY_PEER, 1, text, sizeof space, NULL, NULL));

    /* The sender is never polled: an accepted send leaves all the same. */
    weir_completion completion;
    size_t count = 0;
    while (count == 0) check(weir_wait(receiver, &completion, 1, &count, 60000));
    check(completion.status);
    weir_peer_info info = {.size = sizeof info};
    check(weir_peer_query(sender, peer, &info));
    printf("%s over %s\n", (char*)text, info.transport);

    check(weir_worker_close(sender, 60000));
    check(weir_worker_close(receiver, 60000));
#ifdef WITH_ALLOCATOR
    check(weir_allocator_close(allocator));
#endif
    check(weir_context_close(context));
    return 0;
}
