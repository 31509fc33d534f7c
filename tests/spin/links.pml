/* How links are made, drained and evicted (lib/connect/), over the datagram handshake of verbs/link.cpp.
 * A stream transport behaves as that handshake does when no datagram is lost.
 *
 * Each end of each possible connection is two processes. A dialler's number is even, and its acceptor's is the
 * next. Comments name the function that a step stands for. Everybody lives, so no link that has opened may
 * break; credit, RDMA and the fall to another transport are left out.
 *
 * A timer fires when nothing else can happen, and early as one of the MISHAPS. No timer rescues a dial that
 * waits for a slot, so a deadlock shows as one.
 *
 * Define:  WORKERS      2 or 3; each sends MESSAGES to each other
 *          GENERATIONS  connections from one worker to another that may exist at once, stale ones included
 *          MISHAPS      datagrams lost or repeated, handshakes abandoned and rests cut short, in all
 *          CROWDED      1: caches start full of links to bystanders, who may later evict any link
 *          FLAW         0, or a rule to break; see below
 */
#define ABANDONS_GREETING 1 /* a dialler gives up after it has sent its Open */
#define CLOSES_AT_OWN_BYE 2 /* without waiting for the peer's */
#define REPLACES_LEAVING  3 /* a new dial is welcome while the last link still drains */
#define EVICTS_FOR_ITSELF 4 /* room is made for a worker's own dials, but not for requests */

#define CAP        2
#define MOST_DIALS (CAP / 2)
#define LOBBY_SIZE 1
#define ENDS       (2 * WORKERS * (WORKERS - 1) * GENERATIONS)
#define NONE       255
#if WORKERS == 2
#define CARRY_PRIORITY 1
#else
#define CARRY_PRIORITY 2
#endif

mtype = { unused, in_lobby, dialing, greeting, accepted, opened, leaving, gone };
mtype = { Open, Message, Bye };

/* Datagrams, as bits: they overtake each other freely. */
#define REQUEST 1
#define ACCEPT  2
#define REFUSE  4
#define CLOSED  8

typedef End {
    mtype state = unused;
    byte mail; /* datagrams on their way to this end */
    bool quantum, bye_sent, bye_received;
    chan frames = [MESSAGES + 2] of { mtype, byte };
};
typedef Peer {
    byte link = NONE;
    byte sent, received;
    bool resting;
};
typedef Worker {
    Peer peers[WORKERS];
    byte used = CROWDED * CAP;
    byte bystanders = CROWDED * CAP; /* open links to workers outside the model */
    byte dials, lobby;
    byte coming; /* slots that are being given up */
};

End ends[ENDS];
Worker workers[WORKERS];
byte mishaps = MISHAPS;
byte undelivered = WORKERS * (WORKERS - 1) * MESSAGES;

#define dialler_of(e)  ((e) / 2 / GENERATIONS / (WORKERS - 1))
#define acceptor_of(e) ((dialler_of(e) + 1 + (e) / 2 / GENERATIONS % (WORKERS - 1)) % WORKERS)
#define owner(e)       ((e) % 2 == 0 -> dialler_of(e) : acceptor_of(e))

#define self       (_pid % ENDS)
#define is_dialler (self % 2 == 0)
#define this       ends[self]
#define other      ends[self ^ 1]
#define worker     workers[me]
#define peer       worker.peers[you]
#define is_up      (this.state == opened || this.state == leaving)

#define wants_link(p) (p < WORKERS && p != me && worker.peers[p].sent < MESSAGES && \
                       worker.peers[p].link == NONE && !worker.peers[p].resting)
#define may_dial      (worker.dials < MOST_DIALS)
/* Connector::serve */
#define dials_wanted (may_dial && (wants_link(0) || wants_link(1) || wants_link(2)))
#define needs_room   (worker.used == CAP && \
                      worker.lobby * (FLAW != EVICTS_FOR_ITSELF) + dials_wanted > worker.coming)
#define awaits_timer(e) (e != NONE && (ends[e].state == accepted || \
                                       (ends[e].state == dialing && ends[e ^ 1].state != in_lobby)))
/* Admission::judge_sender */
#define is_welcome (peer.link == NONE || ends[peer.link].state == accepted || \
                    (ends[peer.link].state == dialing && you > me) || \
                    (ends[peer.link].state == leaving && FLAW == REPLACES_LEAVING))

/* When nothing is left of a connection, its number can serve as a fresh epoch. */
inline recycle(e) {
    if
    :: ends[e & ~1].state == gone && (ends[e | 1].state == gone || ends[e | 1].state == unused) &&
       !ends[e].mail && !ends[e ^ 1].mail ->
        ends[e].state = unused;
        ends[e ^ 1].state = unused
    :: else
    fi
}

inline take_slot(first_state) {
    worker.used++;
    assert(worker.used <= CAP);
    this.state = first_state;
    peer.link = self
}

/* Connector::abandon or the end of Connector::finish_drain, then Connector::on_closed. The other end of a link
 * that has opened finds out by a probe, so its datagram is left out. */
inline let_go(e) {
    if
    :: ends[e].state == dialing || ends[e].state == accepted -> ends[e ^ 1].mail = ends[e ^ 1].mail | CLOSED
    :: else
    fi;
    assert(!ends[e].frames ?? [Message, _]);
    do
    :: len(ends[e].frames) > 0 -> ends[e].frames ? _, _
    :: else -> break
    od;
    worker.used--;
    worker.dials = worker.dials - (ends[e].state == dialing);
    worker.coming = worker.coming - (ends[e].state == leaving);
    ends[e].state = gone;
    ends[e].quantum = false;
    ends[e].bye_sent = false;
    ends[e].bye_received = false;
    peer.link = NONE;
    recycle(e)
}

inline post(what, which) {
    if
    :: other.state == gone -> assert(what != Message)
    :: else -> other.frames ! what, which
    fi
}

/* Dialer::on_refusal and Dialer::on_broken */
inline back_off() {
    let_go(self);
    peer.resting = true
}

inline refuse() {
    this.state = gone;
    other.mail = other.mail | REFUSE
}

/* Connector::drain. Its quantum of frames is one here. */
inline drain() {
    if
    :: this.state == opened -> this.state = leaving; this.quantum = true; worker.coming++
    :: else
    fi
}

inline finish_drain() {
    if
    :: this.bye_sent && (this.bye_received || FLAW == CLOSES_AT_OWN_BYE) -> let_go(self)
    :: else
    fi
}

/* Connector::break_link */
inline break_link() {
    assert(!is_up);
    if
    :: is_dialler -> back_off()
    :: else -> let_go(self)
    fi
}

/* dispatch */
inline take_frame() {
    this.frames ? kind, number;
    if
    :: kind == Open ->
        assert(this.state == (is_dialler -> greeting : accepted));
        this.state = opened;
        if
        :: !is_dialler -> post(Open, 0)
        :: else
        fi
    :: kind == Message ->
        assert(is_up && !this.bye_received && number == peer.received);
        peer.received++;
        undelivered--
    :: kind == Bye -> assert(is_up); drain(); this.bye_received = true; finish_drain()
    fi;
    kind = 0;
    number = 0
}

/* Admission::screen, and the lobby's limit in Connector::serve */
inline screen() {
    if
    :: is_welcome && worker.used + worker.lobby < CAP + LOBBY_SIZE -> this.state = in_lobby; worker.lobby++
    :: else -> refuse()
    fi
}

/* verbs: Link::hear and Endpoint::hear_stranger */
inline hear(datagram) {
    if
    :: datagram == REQUEST && this.state == unused -> screen()
    :: datagram == REQUEST && this.state == accepted -> other.mail = other.mail | ACCEPT
    :: datagram <= ACCEPT && this.state == gone -> other.mail = other.mail | CLOSED
    :: datagram == ACCEPT && this.state == dialing -> worker.dials--; this.state = greeting; post(Open, 0)
    :: datagram >= REFUSE && this.state == dialing -> back_off()
    :: datagram == CLOSED && this.state == unused -> this.state = gone
    :: datagram == CLOSED && (this.state == greeting || this.state == accepted || is_up) -> break_link()
    :: else
    fi
}

/* A break is reported only after the frames that had arrived. */
#define can_hear(datagram) ((this.mail & datagram) && (datagram != CLOSED || len(this.frames) == 0))
#define deliver(datagram) \
    :: d_step { can_hear(datagram) -> this.mail = this.mail & ~datagram; hear(datagram); recycle(self) } \
    :: d_step { can_hear(datagram) && mishaps -> mishaps--; hear(datagram) } \
    :: d_step { (this.mail & datagram) && mishaps -> mishaps--; this.mail = this.mail & ~datagram; recycle(self) }

/* What follows from a decision. Three workers test the slots; so that their states can be counted, this then
 * happens at once. */
active [ENDS] proctype carry() priority CARRY_PRIORITY {
    byte me = owner(self), you = owner(self ^ 1);
    mtype kind;
    byte number;
    do
    deliver(ACCEPT)
    deliver(REFUSE)
    deliver(CLOSED)
    :: d_step { len(this.frames) > 0 -> take_frame() }
    /* pump */
    :: d_step { (this.state == opened || this.quantum) && peer.sent < MESSAGES ->
           post(Message, peer.sent); peer.sent++; this.quantum = false }
    :: d_step { this.state == leaving && !this.bye_sent && !(this.quantum && peer.sent < MESSAGES) ->
           post(Bye, 0); this.bye_sent = true; this.quantum = false; finish_drain() }
    od
}

active [ENDS] proctype decide() {
    byte me = owner(self), you = owner(self ^ 1);
    byte number;
    do
    deliver(REQUEST)

    /* Dialer::dial, with the first free generation */
    :: d_step { is_dialler && this.state == unused && wants_link(you) && may_dial && worker.used < CAP &&
                (self / 2 % GENERATIONS == 0 || ends[self - 2].state != unused) ->
           take_slot(dialing); worker.dials++; other.mail = REQUEST }
    /* Dialer::end_rests. Refusals cannot keep the peer's own timers from firing for ever. */
    :: atomic { is_dialler && peer.resting && timeout && !awaits_timer(workers[you].peers[me].link) ->
           peer.resting = false }
    :: d_step { is_dialler && peer.resting && mishaps -> mishaps--; peer.resting = false }
    /* verbs: Link::keep_dialling. A request in the lobby would only be told to wait. */
    :: atomic { timeout && this.state == dialing && other.state != in_lobby -> other.mail = other.mail | REQUEST }

    /* Admission::admit */
    :: d_step { this.state == in_lobby && worker.used < CAP ->
           worker.lobby--;
           if
           :: is_welcome ->
               if
               :: peer.link != NONE -> number = peer.link; let_go(number); number = 0
               :: else
               fi;
               take_slot(accepted); other.mail = other.mail | ACCEPT
           :: else -> refuse()
           fi }

    /* Connector::make_room and Sessions::check_links give up on a slow handshake. */
    :: d_step { mishaps && (this.state == dialing || this.state == accepted ||
                            (this.state == greeting && FLAW == ABANDONS_GREETING)) ->
           mishaps--; let_go(self) }
    :: atomic { timeout && this.state == accepted -> let_go(self) }
    /* A send or a probe finds that the other end has gone. */
    :: d_step { (this.state == greeting || is_up) && other.state == gone && len(this.frames) == 0 -> break_link() }

    /* Connector::make_room */
    :: d_step { this.state == opened && (needs_room || CROWDED) -> drain() }
    :: d_step { is_dialler && worker.bystanders && needs_room -> worker.bystanders--; worker.used-- }
    od
}

/* With the assertions above: every message arrives once and in order, and nothing deadlocks or livelocks. */
ltl delivered { <> [] (undelivered == 0) }
