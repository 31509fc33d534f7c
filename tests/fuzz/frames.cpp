// Frames of every kind on connections that break and resume, while the application has operations under way.
#include "tests/fuzz/conversation.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    weir::fuzz::Conversation talk(data, size);
    talk.connect_honestly();
    for (talk.poll(); talk.goes_on();) {
        switch (talk.choose(16)) {
            case 0: talk.choose_peer(); break;
            case 1: talk.connect_honestly(); break;
            case 2:
            case 3:
            case 4:
            case 5: talk.call_weir(); break;
            case 6:
            case 7: talk.resume(); break;
            case 8:
            case 9:
            case 10: talk.play_along(); break;
            default: talk.send_frame();
        }
        if (talk.choose(4) != 3) talk.poll();
    }
    return 0;
}
