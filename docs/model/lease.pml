/* Leases, quarantine and renewal, as in docs/protocol.md: never two valid leases.
 *
 * Time is discrete and unbounded: a timer holds the ticks that it has left. Clocks run at one
 * rate, so drift is zero, and TTL = MaxTTL. A request, once sent, may run at any later moment,
 * never or many times. A reply is heard at once or lost; with SLOW_REPLY, one at a time may also
 * take any time. Any node may forget, any number of times. A client is one owner.
 *
 * PER_NODE also checks the reason for safety: no two clients hold a deadline from one node.
 * Rules switched off:  NO_QUARANTINE, NO_NODE_DEADLINE
 * Unsafe readings:     UNCOUNTED_REFRESHES  a reply too late to count still moves the deadline
 *                      SMALLER_MAXTTL       a client with a smaller MaxTTL makes the new marker
 * Must be reachable:   REACH_SUCCESSOR, REACH_CARRIED
 */
#define N 3
#define C 2
#ifndef TTL
#define TTL 2
#endif
#ifdef NO_QUARANTINE
#define QUARANTINE 0
#elif defined(SMALLER_MAXTTL)
#define QUARANTINE (TTL - 1)
#else
#define QUARANTINE TTL
#endif
#define MAJORITY(set) ((set) == 3 || (set) >= 5)     /* of a three-bit set of nodes */
#define REACH(goal)   goal_met = (goal); assert(!goal_met)
#define DOWN(t)       t = (t > 0 -> t - 1 : 0)

mtype = { IDLE, ASKING, HOLDING, OVER };

byte  key[N], expiry[N];                 /* key: 0, or the owner: client + 1 */
byte  quarantine[N];                     /* 0: the node votes */
mtype phase[C] = IDLE;
byte  valid[C];                          /* the lease's deadline */
byte  latest[C], counted[C];             /* the latest round: start + ttl, and who counted in it */
byte  deadline[C * N];                   /* per node; 0 if it never granted or counted */
byte  slow, slow_from, slow_quarantined; /* the reply under way: its round's start + ttl, or 0 */
bool  held, goal_met;                    /* for the REACH_ runs */
byte  i;

/* One process for each client c and node n. */
#define c     (_pid / N)
#define n     (_pid % N)
#define OWNER (c + 1)

/* The node. GRANTS is acquire, and the plant after a won round. EXTENDS is the renewal table. */
#define GRANTS  (phase[c] != IDLE && !quarantine[n] && (key[n] == 0 || key[n] == OWNER))
#define EXTENDS ((phase[c] == HOLDING || phase[c] == OVER) && \
                 (key[n] == OWNER || key[n] == 0 && quarantine[n]))
#define ANSWERS (phase[c] == ASKING && GRANTS || phase[c] == HOLDING && EXTENDS)
inline write() { key[n] = OWNER; expiry[n] = TTL }
inline erase() { key[n] = 0; expiry[n] = 0 }

/* The client. A reply belongs to a round whose start + ttl is `left` ticks away. */
inline promise(left) {
  deadline[_pid] = (left > deadline[_pid] -> left : deadline[_pid]);
#ifdef PER_NODE
  assert(!deadline[(1 - c) * N + n])
#endif
}
inline hear(quarantined, left) {
  if
#ifndef NO_NODE_DEADLINE
  :: quarantined && !deadline[_pid] ->   /* does not count */
#ifdef UNCOUNTED_REFRESHES
     promise(left);
#endif
     skip
#endif
  :: else -> promise(left); counted[c] = counted[c] | (left == latest[c]) << n;
#ifdef REACH_CARRIED
     REACH(quarantined && left > valid[c] && MAJORITY(counted[c]))
#endif
  fi
}
inline no_slow() { slow = 0; slow_from = 0; slow_quarantined = 0 }
inline finish(x) {
  phase[x] = OVER; valid[x] = 0; latest[x] = 0; counted[x] = 0;
  deadline[x * N] = 0; deadline[x * N + 1] = 0; deadline[x * N + 2] = 0;
  if :: slow_from / N == x -> no_slow() :: else fi
}

active [C * N] proctype link() {
  do
  /* Read the clock, then send: the acquire, or a renewal at any moment before the deadline. */
  :: d_step { n == 0 && phase[c] == IDLE -> phase[c] = ASKING; latest[c] = TTL }
  :: d_step { n == 0 && phase[c] == HOLDING -> latest[c] = TTL; counted[c] = 0 }
  /* A request runs, and its reply is lost, heard or slow. A plant sets the node's deadline only. */
  :: d_step { GRANTS || EXTENDS -> write() }
  :: d_step { ANSWERS -> write(); hear(quarantine[n], latest[c]) }
  :: d_step { GRANTS && phase[c] == HOLDING -> write(); promise(valid[c]) }
#ifdef SLOW_REPLY
  :: d_step { ANSWERS && !slow ->
              write(); slow = latest[c]; slow_from = _pid; slow_quarantined = quarantine[n] > 0 }
  :: d_step { slow && slow_from == _pid -> hear(slow_quarantined, slow); no_slow() }
#endif
  /* A majority granted, or counted before the old deadline. */
  :: d_step { n == 0 && MAJORITY(counted[c]) ->
              assert(!valid[1 - c]);     /* never two valid leases */
#ifdef REACH_SUCCESSOR
              REACH(held && phase[c] == ASKING); held = true;
#endif
              phase[c] = HOLDING; valid[c] = latest[c]; counted[c] = 0 }
  /* Give up or release: first the lease ends, then the keys go. */
  :: d_step { n == 0 && (phase[c] == ASKING || phase[c] == HOLDING) -> finish(c) }
  :: d_step { phase[c] == OVER && key[n] == OWNER -> erase() }
  /* The node restarts: empty, with its data, or from a snapshot with any owner's key. */
  :: d_step { c == 0 -> quarantine[n] = QUARANTINE; erase() }
  :: d_step { c == 0 -> quarantine[n] = QUARANTINE }
  :: d_step { phase[c] != IDLE -> quarantine[n] = QUARANTINE; write() }
  od
}

active proctype tick() {
  do
  :: d_step {
       for (i : 0 .. N - 1) {
         DOWN(quarantine[i]); DOWN(expiry[i]); key[i] = (expiry[i] -> key[i] : 0)
       }
       for (i : 0 .. C * N - 1) { DOWN(deadline[i]) }
       for (i : 0 .. C - 1) {
         DOWN(valid[i]); DOWN(latest[i]);
         if
         :: phase[i] == ASKING && !latest[i] || phase[i] == HOLDING && !valid[i] -> finish(i)
         :: else
         fi
       }
       if :: slow > 1 -> slow-- :: else -> no_slow() fi;
       i = 0
     }
  od
}
