package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestAllThreeCandidatesLeadAndNeverTogether(t *testing.T) {
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	working, led := "", map[string]bool{}
	for _, step := range regexp.MustCompile(`(\w+): (starts|stops) work`).FindAllStringSubmatch(out.String(), -1) {
		switch id, starts := step[1], step[2] == "starts"; {
		case starts && working == "":
			working, led[id] = id, true
		case !starts && working == id:
			working = ""
		default:
			t.Fatalf("%q while %q works:\n%s", step[0], working, &out)
		}
	}
	if len(led) != 3 || working != "" {
		t.Errorf("want three candidates to start and stop, got:\n%s", &out)
	}
}
