/* A rail's capped connections (lib/link/slots.cpp, lib/session/admission.cpp): reaching the ceiling hangs nobody.
 * Comments name the function that a step stands for. Each worker has one message for each other. What passes on a
 * link is left to sessions.pml, which shows that an open link carries a frame each way before it is drained.
 *
 * Timers fire only when nothing else can happen, and take a slot only from a stopped peer. In the library they would
 * also rescue a link between running workers; here that would hide a deadlock. Cold links, which hold no slot and
 * only hasten that timer, are left out.
 *
 * Define:  FLAW  0, or a rule to break
 */
#define EVICTS_FOR_ITSELF 1 /* room is made for a worker's own dials, but not for requests */
#define AWAITS_DRAIN      2 /* a drain is never broken off */
#define AWAITS_DIAL       3 /* a dial that meets silence keeps its turn */
#define NO_TURNS          4 /* a free slot goes to a dial before a request */

#ifndef FLAW
#define FLAW 0
#endif

#define WORKERS    3
#define CAP        2
#define MOST_DIALS (CAP / 2)
#define LOBBY_SIZE 1
#define PAIRS      (WORKERS * (WORKERS - 1))

mtype:link = { dialing, accepted, open, draining };
mtype:hello = { on_its_way, in_lobby };
#define NONE 0

typedef Peer {
    mtype:link link;
    bool joined;           /* its link and ours are ends of one connection */
    mtype:hello hellos[2]; /* from it: that of its present dial, and that of one that it has abandoned */
    bool delivered, resting
};
#define PRESENT 0
#define STALE   1

typedef Worker {
    Peer peers[WORKERS];
    byte used, dials, lobby;
    byte coming; /* slots that are being given up */
    bool callers_turn;
    byte idle; /* links to running workers outside the model */
    /* Stopped peers, by the state of their links; the last have none, and wait to dial. */
    byte stopped_open, stopped_draining, stopped_dialing, silent_callers
};

Worker workers[WORKERS];
byte undelivered = PAIRS;
bool started;

/* Of worker w. Dials to stopped peers also displace each other, which changes nothing here. */
#define is_caller(w, p) (p != w && !workers[w].peers[p].delivered && \
                         workers[w].peers[p].link == NONE && !workers[w].peers[p].resting)
#define has_fresh(w)    (is_caller(w, 0) || is_caller(w, 1) || is_caller(w, 2))
#define has_silent(w)   (workers[w].silent_callers > 0 && workers[w].stopped_dialing == 0)
#define has_caller(w)   (workers[w].dials < MOST_DIALS && (has_fresh(w) || has_silent(w)))
/* Links::serve */
#define needs_room(w) (workers[w].used == CAP && \
                       workers[w].lobby * (FLAW != EVICTS_FOR_ITSELF) + has_caller(w) > workers[w].coming)
/* Links::fill_slots */
#define dial_is_next(w)    (workers[w].used < CAP && has_caller(w) && \
                            (workers[w].callers_turn || workers[w].lobby == 0 || FLAW == NO_TURNS))
#define request_is_next(w) (workers[w].used < CAP && !dial_is_next(w))
/* Links::make_room and Links::displace_dials */
#define breaks_drain(w) (FLAW != AWAITS_DRAIN && workers[w].stopped_draining > 0 && workers[w].used == CAP && \
                         workers[w].lobby + has_caller(w) > 0)
#define breaks_dial(w)  (FLAW != AWAITS_DIAL && workers[w].stopped_dialing > 0 && \
                         (has_fresh(w) || (workers[w].used == CAP && workers[w].lobby > 0)))
#define displaces(w)    (breaks_drain(w) || breaks_dial(w))

inline take_slot(w) {
    workers[w].used++;
    assert(workers[w].used <= CAP)
}

#define me     (_pid / (WORKERS - 1))
#define you    ((me + 1 + _pid % (WORKERS - 1)) % WORKERS)
#define worker workers[me]
#define ours   workers[me].peers[you]
#define theirs workers[you].peers[me]

/* Admission::judge_rival */
#define is_welcome (ours.link == NONE || ours.link == accepted || (ours.link == dialing && you > me))

inline let_go() {
    if
    :: theirs.hellos[PRESENT] != NONE ->
        workers[you].lobby = workers[you].lobby - (theirs.hellos[STALE] == in_lobby);
        theirs.hellos[STALE] = theirs.hellos[PRESENT];
        theirs.hellos[PRESENT] = NONE
    :: else
    fi;
    worker.used--;
    worker.dials = worker.dials - (ours.link == dialing);
    worker.coming = worker.coming - (ours.link == draining);
    ours.link = NONE;
    ours.joined = false;
    theirs.joined = false
}

/* Dialer::on_refusal, for "busy" */
inline refuse(which) {
    ours.hellos[which] = NONE;
    if
    :: which == PRESENT -> theirs.link = NONE; theirs.resting = true; workers[you].used--; workers[you].dials--
    :: else
    fi
}

/* Admission::screen, and the lobby's limit in Links::serve */
inline screen(which) {
    if
    :: is_welcome && worker.used + worker.lobby < CAP + LOBBY_SIZE -> ours.hellos[which] = in_lobby; worker.lobby++
    :: else -> refuse(which)
    fi
}

/* Admission::admit */
inline admit(which) {
    worker.lobby--;
    worker.callers_turn = true;
    if
    :: is_welcome ->
        take_slot(me);
        if
        :: ours.link != NONE -> let_go()
        :: else
        fi;
        ours.hellos[which] = NONE;
        ours.link = accepted;
        ours.resting = false;
        ours.joined = (which == PRESENT);
        theirs.joined = (which == PRESENT)
    :: else -> refuse(which)
    fi
}

/* One worker's dealings with one other. */
active [PAIRS] proctype pair() provided (started) {
    do
    /* Dialer::dial */
    :: d_step { is_caller(me, you) && dial_is_next(me) ->
           take_slot(me); worker.dials++; worker.callers_turn = false;
           ours.link = dialing; theirs.hellos[PRESENT] = on_its_way }
    :: atomic { ours.resting && timeout && !displaces(0) && !displaces(1) && !displaces(2) -> ours.resting = false }

    :: d_step { ours.hellos[PRESENT] == on_its_way -> screen(PRESENT) }
    :: d_step { ours.hellos[STALE] == on_its_way -> screen(STALE) }
    :: d_step { ours.hellos[PRESENT] == in_lobby && request_is_next(me) -> admit(PRESENT) }
    :: d_step { ours.hellos[STALE] == in_lobby && request_is_next(me) -> admit(STALE) }

    /* The reply, both Open frames and both messages. */
    :: d_step { ours.link == dialing && ours.joined ->
           worker.dials--;
           ours.link = open; theirs.link = open;
           undelivered = undelivered - !ours.delivered - !theirs.delivered;
           ours.delivered = true; theirs.delivered = true }

    /* Links::make_room; then the peer's Bye, and the end of the drain. */
    :: d_step { ours.link == open && needs_room(me) -> ours.link = draining; worker.coming++ }
    :: d_step { ours.link == open && theirs.link == draining -> let_go() }
    :: d_step { ours.link == draining && theirs.link == draining -> let_go() }
    :: d_step { ours.link != NONE && !ours.joined && theirs.hellos[PRESENT] == NONE -> let_go() }
    od
}

#define self (_pid - PAIRS)
#define own  workers[self]

/* One worker's dealings with those outside the model. A stopped one finishes no drain, answers no dial, and is
 * dialled again without end. */
active [WORKERS] proctype outsiders() provided (started) {
    do
    :: d_step { own.idle > 0 && needs_room(self) -> own.idle--; own.used-- }
    :: d_step { own.stopped_open > 0 && needs_room(self) -> own.stopped_open--; own.stopped_draining++; own.coming++ }
    /* Links::next_caller */
    :: d_step { dial_is_next(self) && !has_fresh(self) ->
           take_slot(self); own.dials++; own.callers_turn = false; own.silent_callers--; own.stopped_dialing++ }
    /* Links::displace */
    :: atomic { timeout && breaks_drain(self) ->
           d_step { own.used--; own.coming--; own.stopped_draining--; own.silent_callers++ } }
    :: atomic { timeout && breaks_dial(self) ->
           d_step { own.used--; own.dials--; own.stopped_dialing--; own.silent_callers++ } }
    od
}

inline fill(idle_links, stopped_links, stopped_dials) {
    for (w : 0 .. WORKERS - 1) {
        workers[w].idle = idle_links;
        workers[w].stopped_open = stopped_links;
        workers[w].stopped_dialing = stopped_dials;
        workers[w].dials = stopped_dials;
        workers[w].used = idle_links + stopped_links + stopped_dials
    };
    started = true
}

/* What the slots hold at first. */
active proctype start() {
    byte w;
    atomic {
        if
        :: fill(0, 2, 0)
        :: fill(0, 1, 1)
        :: fill(1, 1, 0)
        :: fill(0, 0, 0)
        :: fill(2, 0, 0)
        fi
    };
end:
    false /* to exit would double the states */
}

ltl all_arrive { <> [] (undelivered == 0) }
