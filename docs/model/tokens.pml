/* Tokens, as in docs/protocol.md: they are unique, and rise from one finished acquire to the next.
 *
 * There is no time: a key may expire at any moment. A request, once sent, may run at any later
 * moment, never or many times, and any reply may be lost. No node loses data.
 * A client is one attempt under one owner. Both properties are about a pair of attempts; to that
 * pair any further attempt looks like the other name's INCR, or like a lost request.
 *
 * Rules switched off:  NO_CONFIRM, NO_RECORDED_TEST
 * Must be reachable:   REACH_FAST, REACH_CONFIRM, REACH_OVERTAKEN
 */
#define N 3
#define C 2
#ifndef TOP
#define TOP 4                            /* counters stop here */
#endif
#define MAJORITY(set) ((set) == 3 || (set) >= 5)     /* of a three-bit set of nodes */
#define REACH(goal)   goal_met = (goal); assert(!goal_met)
#define MAX(a, b)     ((a) > (b) -> (a) : (b))

mtype = { IDLE, ASKING, CONFIRMING, DONE };

byte  counter[N];
byte  key[N];                            /* 0, or the owner: client + 1 */
byte  recorded[N];                       /* in the key: the value that the node gave its owner */

mtype phase[C] = IDLE;
byte  reply[C * N];                      /* the value each node replied, or 0 */
byte  T[C];                              /* the value in the confirm round */
byte  gave[C];                           /* nodes that replied T or acknowledged it */
byte  token[C];
byte  before[C];                         /* for checking: the token returned before this call */
bool  goal_met;

/* One process for each client c and node n. */
#define c     (_pid / N)
#define n     (_pid % N)
#define OWNER (c + 1)
#define RIVAL (1 - c)
#define MINE  reply[_pid]
#define REPLIED(op, v) ((reply[c * N]     && reply[c * N]     op v)      | \
                        (reply[c * N + 1] && reply[c * N + 1] op v) << 1 | \
                        (reply[c * N + 2] && reply[c * N + 2] op v) << 2)

#define FREE_OR_MINE (key[n] == 0 || key[n] == OWNER)
#define GRANTS (phase[c] != IDLE && FREE_OR_MINE && counter[n] < TOP)
#ifdef NO_RECORDED_TEST
#define ACKS   (T[c] && key[n] == OWNER)
#else
#define ACKS   (T[c] && key[n] == OWNER && recorded[n] <= T[c])
#endif

inline grant()        { key[n] = OWNER; counter[n]++; recorded[n] = counter[n] }
inline lift(v)        { counter[n] = MAX(counter[n], v) }
inline record(v)      { key[n] = OWNER; recorded[n] = v; lift(v) }
inline delete_key()   { key[n] = 0; recorded[n] = 0 }
inline drop_replies() { reply[c * N] = 0; reply[c * N + 1] = 0; reply[c * N + 2] = 0 }

inline finish(v) {
  token[c] = v;
  assert(token[c] != token[RIVAL]);      /* unique */
  assert(token[c] > before[c]);          /* rising */
#ifdef REACH_FAST
  REACH(before[c] && phase[c] == ASKING);      /* a second token, in one round */
#endif
#ifdef REACH_CONFIRM
  REACH(before[c] && phase[c] == CONFIRMING);  /* a second token, confirmed */
#endif
  phase[c] = DONE; gave[c] = 0; before[c] = 0; drop_replies()
}

active [C * N] proctype link() {
  do
  :: d_step { n == 0 && phase[c] == IDLE -> phase[c] = ASKING; before[c] = token[RIVAL] }

  /* Acquire runs. Its reply is lost, or heard, or heard only during the confirm round. */
  :: d_step { GRANTS -> grant() }
  :: d_step { GRANTS && phase[c] == ASKING && !MINE -> grant(); MINE = counter[n] }
  :: d_step { GRANTS && phase[c] == CONFIRMING && counter[n] + 1 == T[c] ->
              grant(); gave[c] = gave[c] | 1 << n }

  /* A majority replied the same value. */
  :: d_step { MINE && MAJORITY(REPLIED(==, MINE)) -> finish(MINE) }

  /* This node's reply is the highest of a majority; a higher one may still be on its way. */
  :: d_step { MINE && MAJORITY(REPLIED(<=, MINE)) && !MAJORITY(REPLIED(==, MINE)) ->
#ifdef NO_CONFIRM
              finish(MINE)
#else
              T[c] = MINE; gave[c] = REPLIED(==, MINE); phase[c] = CONFIRMING; drop_replies()
#endif
            }

  /* Confirm runs. Its acknowledgement is lost, or heard. */
  :: d_step { ACKS -> record(T[c]) }
  :: d_step { ACKS && phase[c] == CONFIRMING -> record(T[c]); gave[c] = gave[c] | 1 << n }
  :: d_step { n == 0 && MAJORITY(gave[c]) -> finish(T[c]) }
#ifdef REACH_OVERTAKEN
  :: d_step { REACH(ACKS && counter[n] > T[c]) }   /* a counter past T does not stop a confirm */
#endif

  /* A renewal or a plant runs. */
  :: d_step { phase[c] == DONE && FREE_OR_MINE -> record(token[c]) }

  /* Release runs. That of a failed attempt has no token, and is the same as expiry. */
  :: d_step { phase[c] == DONE -> lift(token[c]); if :: key[n] == OWNER -> delete_key() :: else fi }

  /* The key expires. */
  :: d_step { key[n] == OWNER -> delete_key() }

  /* Another name raises the same counter. Its confirms and releases are several such steps. */
  :: d_step { c == 0 && counter[n] < TOP -> counter[n]++ }
  od
}
