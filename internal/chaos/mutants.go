package chaos

import (
	"github.com/redlock/redlock/internal/chaos/history"
	"github.com/redlock/redlock/internal/chaos/sim"
)

// A Mutant is the lock with one rule taken out, and what that must break. The
// product has no switch for it: the Lua is changed as a node loads it, the Go is
// rebuilt, or the simulated servers lie.
type Mutant struct {
	Without string
	Breaks  history.Rule
	Edits   []Edit
	Lies    sim.Lies
}

// An Edit replaces a text in a file of the repository, or in the script if File is empty.
type Edit struct{ File, Old, New string }

func inLua(without string, breaks history.Rule, pairs ...string) Mutant {
	return inGo(without, breaks, "", pairs...)
}

func inGo(without string, breaks history.Rule, file string, pairs ...string) Mutant {
	m := Mutant{Without: without, Breaks: breaks}
	for i := 0; i < len(pairs); i += 2 {
		m.Edits = append(m.Edits, Edit{file, pairs[i], pairs[i+1]})
	}
	return m
}

// Rebuilds reports whether the mutant changes Go.
func (m Mutant) Rebuilds() bool { return len(m.Edits) > 0 && m.Edits[0].File != "" }

// Mutants returns all there are.
func Mutants() []Mutant {
	const copyGo = "internal/admission/copy.go"
	slowRounds := inGo("the bound on a round", history.Exclusion, "internal/node/flight.go", "r.Start.Add(Bound)", "r.Start.Add(9*Bound)")
	slowRounds.Edits = append(slowRounds.Edits, Edit{"internal/lease/hold.go", "min(node.Bound,", "min(9*node.Bound,"})
	return []Mutant{
		inLua("the quarantine", history.Exclusion, "local ends = now() + length", "local ends = now()"),
		inLua("the owner check", history.Exclusion, "or sub(entry, TOKEN_AT, OWNER_END) ~= value and", "or false and"),
		inLua("waiting for readers", history.Exclusion, "record.disputed or limit == 0 or limitOf(other) ~= limit", "record.disputed or limitOf(other) == 0"),
		inLua("numbered slots", history.Exclusion, "or freeSlot(record, op.slot, op.limit)", "or op.slot"),
		inLua("checking every name of a set", history.Exclusion, "return obstacle(record, op, owner)", "return record.at == (first[from] or from) and obstacle(record, op, owner)"),
		inLua("one token above all counters of a set", history.TokensRise, "if token <= floor or to > from then", "if token <= floor then"),
		inLua("the queue", history.NoStarving, "local ticket = queuedAhead(record, op, room)", "local ticket"),
		inLua("the mark of a revoked owner", history.Revocation, "if entries.isRevoked(owner) then return REVOKED end", ""),
		inLua("the minimum hold", history.HoldLimits, "op.run = ttl == '0' and", "op.run ="),
		inLua("the ledger's own record of a holder", history.Exclusion, "if texts[at] or key", "if key == HELD or sub(texts[at] or '', 1, 1) == '+' or key"),
		inLua("the sweep", history.NothingLeft, "table.insert(dead, field)", ""),
		inLua("the refusal of late batches", history.Freed, "if behind > 0 then return 'late' end", ""),

		{Without: "the authority", Breaks: history.Exclusion, Lies: sim.Lies{StaleAuthority: true}},
		{Without: "the loss of scripts at a restart", Breaks: history.Exclusion, Lies: sim.Lies{LastingScripts: true}},
		{Without: "INFO after a script that may not run it", Breaks: history.Exclusion, Lies: sim.Lies{StaleInfo: true}},
		inLua("noticing a move back", history.Exclusion, "then return 'moved' end", "then end"),
		inLua("timing a quarantine by a client's clock", history.Exclusion, "mark.id == client.watchedID and", "false and"),
		inLua("lifting the floors", history.TokensRise, "if tonumber(token) > floor then", "if tonumber(token) > floor and tonumber(token) == 2 ^ 52 then"),

		inLua("the import", history.Exclusion, "local left = entries.expiryOf(copy)", "local left = 0"),
		inLua("keeping every owner in an import", history.Exclusion, "local ids, own = entries.of(record, owner)\n  local id, entry\n",
			"if rival then return OK end\n  local ids, own = entries.of(record, owner)\n  local id, entry\n"),
		inLua("keeping what holders planted", history.Exclusion, "if entry and entries.expiryOf(entry) >= now() + left then return OK end", ""),
		inLua("the import's compare-and-set", history.Exclusion, "match(marker, '^2 (%S+)') == op.ticket", "true"),
		inLua("the note of a release", history.Freed, "if call('HGET', LEDGER, '~g' .. owner) then return OK end", ""),
		inLua("copying revocations", history.Revocation, "entries.markRevoked(sub(copy, 14), now() + entries.expiryOf(copy))", ""),
		inLua("the mark of a spent voucher", history.OneResume, "entries.markRevoked(op.gone, expiryOf(before))", ""),

		inGo("the confirm round", history.TokensRise, "quorum.go", "if !final {", "if !final && false {"),
		inGo("the drift allowance", history.Exclusion, "drift.go", "return ttl/100 + 2*time.Millisecond", "return 0"),
		inGo("the deadline for each node", history.Exclusion, "internal/lease/renewal.go", "== wire.Carried && !h.promised(", "== wire.Carried && false && !h.promised("),
		inGo("the window in a quarantine", history.Exclusion, "drift.go", "maxTTL + window(maxTTL)", "maxTTL"),
		inGo("a promise that outlasts the window", history.Exclusion, "internal/lease/renewal.go", " && timer.Remaining(until, rivalServerUntil) > 0", ""),
		inGo("other clients' rosters", history.Exclusion, "internal/admission/roster.go", "return node.ErrSuperseded", "_ = node.ErrSuperseded"),
		slowRounds,
		inGo("the wait before a copy", history.Exclusion, copyGo, "c.cfg.Window + node.Bound", "0 * node.Bound"),
		inGo("a majority of peers in a copy", history.Exclusion, copyGo, "c.peers[:min(need, len(c.peers))]", "c.peers[:min(1, len(c.peers))]; need = 1"),
		inGo("voting peers in a copy", history.Exclusion, copyGo, "} else if vote.Voting(probe) {", "} else if marked(probe) {", "!vote.Voting(read) || ", ""),
		inGo("the second round of a long hold", history.HoldLimits, "quorum.go", "if hold.Long() {", "if false {"),
		inGo("a short first round for a long hold", history.Freed, "internal/lease/hold.go", "spec.TTL = h.keeper.MaxTTL", ""),
	}
}
