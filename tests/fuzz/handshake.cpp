// Hellos, replies and Open frames, in both directions, while the application makes the worker dial.
#include "tests/fuzz/conversation.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    for (weir::fuzz::Conversation talk(data, size); talk.goes_on();) {
        talk.choose_peer();
        switch (talk.choose(7)) {
            case 0: talk.dial(); break;
            case 1: talk.answer_dial(); break;
            case 2: talk.send_frame(); break;
            case 3: talk.hang_up(); break;
            case 4: talk.resume(); break;
            default: talk.call_weir();
        }
        if (talk.choose(4) != 3) talk.poll();
    }
    return 0;
}
