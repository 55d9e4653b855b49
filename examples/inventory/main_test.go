package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyTheFenceStopsTheOversell(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	var unfenced, fenced, refused int
	_, err := fmt.Sscanf(out.String(), "Without the fence: sold %d of 100, and refused 0 stale requests.\n"+
		"With the fence: sold %d of 100, and refused %d stale requests.\n", &unfenced, &fenced, &refused)
	if err != nil || unfenced <= stock || fenced != stock || refused == 0 {
		t.Fatalf("%s(%v)", &out, err)
	}
}
