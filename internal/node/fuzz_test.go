package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func FuzzHolderSurvivesARoundTrip(f *testing.F) {
	f.Add([]byte("0123456789abcdef"), int64(1700000000123), "host:1", uint64(1700000000000001))
	f.Add([]byte{}, int64(-1), "", uint64(0))
	f.Add([]byte{0xff}, int64(0), " a 0000000000000001 \x00\n", uint64(1<<53-1))
	f.Fuzz(func(t *testing.T, random []byte, since int64, label string, token uint64) {
		var owner [16]byte
		copy(owner[:], random)
		want := Holder{Since: time.UnixMilli(since), Label: label, Token: int64(token % (1 << 53))}
		value := WithToken(NewValue(owner, want.Since, label), want.Token)
		want.Owner = value[:ownerLen]
		if got := parseHolder(value); got != want || !IsOwner(got.Owner) || IsTicket(got.Owner) {
			t.Fatalf("%q is read as %+v, want %+v", value, got, want)
		}
	})
}

func FuzzParseHolder(f *testing.F) {
	const owner = "rl1:AAECAwQFBgcICQoLDA0ODw"
	for _, seed := range []string{"", "rl1:", owner, owner + "  0000000000000001", owner + " 1 a 9999999999999999", owner + " 1 a 0000000000000001"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		h := parseHolder(value)
		if !strings.HasPrefix(value, h.Owner) || h.Token < 0 || h.Token >= 1<<53 || h.Foreign && h.Token != 0 || !h.Foreign && !IsOwner(h.Owner) {
			t.Fatalf("%q is read as %+v", value, h)
		}
	})
}

func FuzzParseMarker(f *testing.F) {
	f.Add("", uint32(0), uint32(0))
	f.Add("1 0000000000000005 id 1 2 60000 empty run promotion 0", uint32(7), uint32(60000))
	f.Fuzz(func(t *testing.T, text string, since, maxTTL uint32) {
		if m := parseMarker(text); m != (Marker{}) && !strings.Contains(text, m.ID) {
			t.Fatalf("%q is read as %+v", text, m)
		}
		want := Marker{ID: fmt.Sprintf("0%x", text), Since: int64(since), Ends: int64(since) + 1, MaxTTL: time.Duration(maxTTL) * time.Millisecond, Reason: "restart"}
		if got := parseMarker(fmt.Sprintf("1 0000000000000005 %s %d %d %d restart run - 0", want.ID, want.Since, want.Ends, maxTTL)); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

const lossless = "# Server\r\nuptime_in_seconds:62\r\nevicted_keys:0\r\nmaster_replid2:0000\r\ncmdstat_info:calls=1\r\n"

func TestOnlyCompleteEvidenceShowsThatNothingWasLost(t *testing.T) {
	if !Info(lossless).LosslessFor(61*time.Second) || Info(lossless).LosslessFor(61*time.Second+1) {
		t.Error("an uptime of 62 s must count for exactly 61")
	}
	for from, to := range map[string]string{
		"uptime_in": "x", "evicted_keys": "x", "master_replid2": "x", "cmdstat_info": "x", "keys:0": "keys:1", "0000": "00a0",
		"# Server": "\ncmdstat_flushall:calls=1", "Server": "\ncmdstat_flushdb:calls=1", "erver": "\ncmdstat_swapdb:calls=1",
	} {
		if Info(strings.Replace(lossless, from, to, 1)).LosslessFor(time.Second) {
			t.Errorf("it is still lossless with %q for %q", to, from)
		}
	}
}

func FuzzInfo(f *testing.F) {
	f.Add(lossless, "master")
	f.Add("\nuptime_in_seconds:-9223372036854775808\r"+lossless, "a:b")
	f.Add("\nmy_role:slave\r\nroles:2\r", "")
	f.Fuzz(func(t *testing.T, text, value string) {
		if uptime := Info(text).Get("uptime_in_seconds"); Info(text).LosslessFor(time.Second) && (uptime == "" || uptime[0] == '-') {
			t.Fatalf("an uptime of %q is evidence", uptime)
		}
		if strings.Contains(text, "\nrole:") || strings.Contains(value, "\r") {
			return
		}
		if got := Info(text + "\nrole:" + value + "\r\nlast:1\r\n").Get("role"); got != value {
			t.Fatalf("got %q, want %q", got, value)
		}
	})
}

// asReply gives decoded JSON the types that go-redis uses.
func asReply(v any) any {
	switch v := v.(type) {
	case float64:
		return int64(v)
	case []any:
		for i := range v {
			v[i] = asReply(v[i])
		}
	}
	return v
}

// The root package reads these details without checking for nil.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		`7`, `-1`, `-2`, `-3`, `-4`, `-5`, `-6`, `null`, `[]`, `"OK"`, `["slot",7,2]`, `["held"]`, `["held",1,"x"]`, `["conflict","type","n"]`,
		`["view",-1,2,[["rl1:",0,5,1],3,[]]]`, `["probe",["a",1],"i"]`, `["rights",["get"]]`, `["error","NOPERM"]`, `["voting","","1 2",3,"-",1]`, `["quarantined"]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var raw any
		if json.Unmarshal([]byte(text), &raw) != nil {
			return
		}
		fields, isList := asReply(raw).([]any)
		state, standing := decodeState(fields, time.Minute)
		if (standing == nil) != (at[string](fields, 0) == "voting") {
			t.Fatalf("the standing is %v", standing)
		}
		r := decode(asReply(raw), &state, standing)
		_, isNumber := raw.(float64)
		switch {
		case r.Outcome == Pending, r.Outcome == Held && r.Detail == nil, (r.Outcome == Failed || r.Outcome == Conflict) && r.Err() == nil:
			t.Fatalf("an incomplete reply: %+v", r)
		case !isList && !isNumber && !errors.Is(r.Err(), errGarbled):
			t.Fatalf("garbage is read as %+v", r)
		}
	})
}
