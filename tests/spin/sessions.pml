/* One session across breaks and evictions (lib/session/): dials, Open frames, counts, retention, replay, drains.
 * Comments name the function that a step stands for. Both workers live; credit, RDMA and closing are left out.
 *
 * A worker has one link at a time, so one queue holds whatever is on its way to that link. In a break one end lets
 * go, and what was queued for it is lost. The other may go on sending, and takes any part of its own queue before it
 * notices. So each direction loses any suffix, and that may begin inside a frame's payload.
 *
 * Define:  MESSAGES  from worker 0 to worker 1
 *          REPLIES   messages the other way
 *          PAYLOAD   bytes of one transfer from worker 0
 *          BREAKS    in all, at any moment from the dial on
 *          CROWDED   1: either end may evict any link that is open, as often as it likes
 *          SILENT    1: a break may reset one end alone, as a relay can, and the other hears nothing of it
 *          FLAW      0, or a rule to break
 */
#define NO_REPLAY        1 /* what is missing is dropped */
#define STALE_COUNT      2 /* replay starts at the last count heard, not at that of the Open */
#define REPLAY_AT_BACK   3 /* what is missing queues behind what was never sent */
#define FORGETS_PROPOSAL 4 /* each dial before the session is live proposes a new one */
#define FORGETS_CUT      5 /* a cut is told once, though that Open may be lost too */
#define NO_LAST_ACK      6 /* a drain ends at the two Byes */
#define NO_QUANTUM       7 /* an evicted link sends nothing more */
#define BOTH_YIELD       8 /* each of two crossed dials gives way to the other */
#define IGNORES_RIVAL    9 /* a link stays, however long its peer dials in its place */

#ifndef FLAW
#define FLAW 0
#endif

mtype:session = { proposed, live };
mtype:link = { dialing, greeting, accepted, open, draining };
mtype:frame = { Welcome, Busy, Open, Message, Data, Byte, Ack, Bye };
#define NONE 0

/* A hello on its way. One whose dial has been abandoned may still arrive, at any later time. */
typedef Hello {
    bool sent;
    byte session
};

typedef Worker {
    /* The session */
    mtype:session state;
    byte id;
    byte taken, cut; /* counted frames that came; bytes that never did, of the last */
    byte confirmed;
    chan retained = [MESSAGES + 1] of { mtype:frame, byte }; /* a message's number, or a piece's offset */
    bool sought, resting;

    /* Its link */
    mtype:link link;
    byte told, payload_left;
    bool quantum, said_bye, heard_bye;
    bool challenged;    /* the peer has dialled in its place */
    bool closed_gently; /* the other end has finished its drain */
    bool unaware;       /* the other end has gone, and nothing will say so */
    /* Kind, count, and for an Open: session, whether it is live, cut. Others have one value, in the third. */
    chan inbox = [MESSAGES + PAYLOAD + REPLIES + 5] of { mtype:frame, byte, byte, bool, byte };
    Hello hello, stale_hello;

    /* The layer above */
    chan unsent = [MESSAGES] of { byte };
    byte done; /* bytes of its transfer that have gone */
    byte received, placed
};

Worker workers[2];
bool joined; /* the two links are ends of one connection */
byte breaks = BREAKS;

hidden byte kind, count, value, is_live, missing, number;

#define me            workers[_pid]
#define you           workers[1 - _pid]
#define messages(w)   ((w) == 0 -> MESSAGES : REPLIES)
#define payload(w)    ((w) == 0 -> PAYLOAD : 0)
#define is_up         (me.link == open || me.link == draining)
#define has_traffic   (len(me.unsent) > 0 || me.done < payload(_pid))
#define may_send      (me.link == open || me.quantum)
#define is_orphan     (me.link != NONE && !joined && !you.hello.sent)
#define is_refused    (me.inbox ? [Busy, _, _, _, _])
#define is_known(sid) (me.state != NONE && me.id == sid)

inline send(what, third, fourth, fifth) {
    me.told = me.taken;
    if
    :: joined -> you.inbox ! what, me.taken, third, fourth, fifth
    :: else
    fi
}

/* Links::close and Sessions::detach */
inline let_go() {
    do
    :: len(me.inbox) > 0 -> me.inbox ? _, _, _, _, _
    :: else -> break
    od;
    if
    :: you.hello.sent ->
        you.stale_hello.sent = true;
        you.stale_hello.session = you.hello.session;
        you.hello.sent = false;
        you.hello.session = 0
    :: else
    fi;
    if
    :: FLAW == FORGETS_PROPOSAL && me.state == proposed -> me.state = NONE
    :: else
    fi;
    joined = false;
    me.link = NONE;
    me.told = 0;
    me.quantum = false;
    me.said_bye = false;
    me.heard_bye = false;
    me.challenged = false;
    me.closed_gently = false;
    me.unaware = false
}

/* Sessions::on_closed, or Sessions::abandon for a link that never opened. A frame that was cut short counts. */
inline lose_link() {
    if
    :: me.payload_left > 0 -> me.taken++; me.cut = me.payload_left; me.payload_left = 0
    :: else
    fi;
    let_go()
}

/* Exchange::take_count. An impossible count would end the session. */
inline confirm(upto) {
    assert(upto >= me.confirmed && upto <= me.confirmed + len(me.retained));
    do
    :: me.confirmed < upto -> me.retained ? _, _; me.confirmed++
    :: else -> break
    od
}

/* Sessions::describe */
inline send_open() {
    if
    :: me.state == NONE -> me.state = proposed; me.id = (me.id == 0 -> _pid + 1 : me.id + 2)
    :: else
    fi;
    send(Open, me.id, (me.state == live), me.cut);
    me.cut = (FLAW == FORGETS_CUT -> 0 : me.cut)
}

/* Sessions::replay and Replay::on_missing */
inline replay() {
    missing = (count == me.confirmed -> 0 : missing);
    number = (FLAW == STALE_COUNT -> me.confirmed : count - (missing > 0));
    confirm(number);
    number = (FLAW == REPLAY_AT_BACK -> 0 : len(me.unsent));
    do
    :: len(me.retained) > 0 ->
        me.retained ? kind, value;
        if
        :: FLAW == NO_REPLAY
        :: FLAW != NO_REPLAY && kind == Message -> assert(missing == 0); me.unsent ! value
        :: else -> me.done = (missing > 0 -> PAYLOAD - missing : value)
        fi;
        missing = 0
    :: else -> break
    od;
    do /* what was never sent goes behind */
    :: number > 0 -> me.unsent ? value; me.unsent ! value; number--
    :: else -> break
    od;
    me.confirmed = count
}

/* Exchange::on_open and Sessions::resume. Any other session than the one that we have would end that. */
inline resume() {
    assert(me.link == greeting || me.link == accepted);
    assert(is_known(value) || (me.link == accepted && !is_live && me.state != live));
    me.state = live;
    me.id = value;
    me.sought = false;
    replay();
    if
    :: me.link == accepted -> send_open()
    :: else
    fi;
    me.link = open
}

/* Exchange::drain. Its quantum is one frame here. */
inline drain() {
    if
    :: me.link == open -> me.link = draining; me.quantum = (FLAW != NO_QUANTUM)
    :: else
    fi
}

/* Exchange::finish_drain and Sessions::on_drained */
inline finish_drain() {
    if
    :: me.said_bye && me.heard_bye && (FLAW == NO_LAST_ACK || (len(me.retained) == 0 && me.told == me.taken)) ->
        number = me.confirmed + len(me.retained);
        confirm(number);
        me.cut = 0;
        you.closed_gently = joined;
        let_go()
    :: else
    fi
}

/* Exchange::on_payload */
inline count_if_whole() {
    if
    :: me.payload_left == 0 -> me.taken++; me.cut = 0
    :: else
    fi
}

/* Dialer::on_reply and Exchange::on_frame. Nothing is lost, repeated or out of order. */
inline take_frame() {
    me.inbox ? kind, count, value, is_live, missing;
    if
    :: kind == Welcome -> me.link = greeting; send_open()
    :: kind == Busy -> let_go(); me.resting = true
    :: kind == Open -> resume()
    :: else ->
        assert(is_up && (!me.heard_bye || kind == Ack));
        confirm(count);
        if
        :: kind == Message -> assert(value == me.received); me.received++; count_if_whole()
        :: kind == Data -> me.payload_left = value
        :: kind == Byte -> assert(value == me.placed); me.placed++; me.payload_left--; count_if_whole()
        :: kind == Bye -> drain(); me.heard_bye = true
        :: kind == Ack
        fi;
        finish_drain()
    fi
}

/* Admission::judge_rival */
#define is_welcome (me.link == NONE || me.link == accepted || \
                    (me.link == dialing && (_pid == 0 || FLAW == BOTH_YIELD)))

/* Its last case. The second such hello is taken to have come late enough to be believed. */
inline answer_rival() {
    if
    :: me.link == dialing
    :: me.link != dialing && me.challenged && FLAW != IGNORES_RIVAL -> lose_link()
    :: else -> me.challenged = true
    fi
}

/* Admission::admit */
inline admit() {
    let_go();
    me.link = accepted;
    me.resting = false
}

active [2] proctype worker() {
    d_step {
        number = 0;
        do
        :: number < messages(_pid) -> me.unsent ! number; number++
        :: else -> break
        od;
        skip
    };
    do
    /* Sessions::needs_connection and Dialer::dial */
    :: d_step { me.link == NONE && !me.resting && (has_traffic || len(me.retained) > 0 || me.sought) ->
           me.link = dialing;
           you.hello.sent = true;
           you.hello.session = (me.state == live -> me.id : 0) }
    /* Dialer::on_time. A rest outlasts whatever else can happen; a slow hello stands for an earlier dial. */
    :: atomic { me.resting && timeout -> me.resting = false }

    /* Admission::judge_sender. To answer `forgotten` would end the dialler's session. */
    :: d_step { me.hello.sent ->
           assert(me.hello.session == 0 || is_known(me.hello.session));
           me.hello.sent = false;
           me.hello.session = 0;
           if
           :: is_welcome -> admit(); joined = true; you.inbox ! Welcome, 0, 0, 0, 0
           :: else -> answer_rival(); you.inbox ! Busy, 0, 0, 0, 0
           fi }
    :: d_step { me.stale_hello.sent ->
           assert(me.stale_hello.session == 0 || is_known(me.stale_hello.session));
           if
           :: is_welcome -> admit()
           :: else -> answer_rival()
           fi;
           me.stale_hello.sent = false;
           me.stale_hello.session = 0 }

    :: d_step { len(me.inbox) > 0 -> take_frame(); skip }

    /* Exchange::pump. An Ack may go at any time: when asked for, at a Bye, or by the timer. */
    :: d_step { may_send && len(me.unsent) > 0 ->
           me.unsent ? value;
           send(Message, value, 0, 0);
           me.retained ! Message, value;
           me.quantum = false }
    :: d_step { may_send && me.done < payload(_pid) ->
           send(Data, PAYLOAD - me.done, 0, 0);
           me.retained ! Data, me.done;
           do
           :: me.done < PAYLOAD -> send(Byte, me.done, 0, 0); me.done++
           :: else -> break
           od;
           me.quantum = false }
    :: d_step { is_up && me.told != me.taken -> send(Ack, 0, 0, 0); finish_drain(); skip }
    :: d_step { me.link == draining && !me.said_bye && !(me.quantum && has_traffic) ->
           send(Bye, 0, 0, 0);
           me.said_bye = true;
           me.quantum = false;
           finish_drain();
           skip }

    /* Links::make_room */
    :: d_step { CROWDED && me.link == open -> drain() }

    /* A break begins: this end drops the link, or is the first to find it broken. */
    :: d_step { breaks > 0 && me.link != NONE && (!is_orphan || me.closed_gently) -> breaks--; lose_link() }
    :: d_step { SILENT && breaks > 0 && joined && me.link != accepted ->
           breaks--;
           you.unaware = true;
           me.sought = me.sought || is_up;
           lose_link() }
    /* The other end notices, and Dialer::on_break asks whether the peer lives. A drain is no break. */
    :: d_step { is_orphan && !me.unaware && !(me.closed_gently && len(me.inbox) > 0) && !is_refused ->
           assert(!me.closed_gently);
           me.sought = me.sought || is_up;
           lose_link() }
    od
}

#define has_all    (workers[1].received == MESSAGES && workers[1].placed == PAYLOAD && workers[0].received == REPLIES)
#define is_calm(w) (len(workers[w].retained) == 0 && (workers[w].link == NONE || workers[w].link == open))

/* Once breaks stop, everything is delivered and confirmed, and no dial or drain goes on. */
ltl settles { <> [] (has_all && is_calm(0) && is_calm(1)) }
