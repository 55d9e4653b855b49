package mark

import (
	"fmt"
	"testing"
)

func TestStoredHashesNeverChange(t *testing.T) {
	// The published check values of CRC-32 and SHA-256.
	if got, want := Counter("123456789"), 0xCBF43926%16384; got != want {
		t.Errorf("Counter = %d, want %d", got, want)
	}
	if got := fmt.Sprintf("%x", ID("abc")); got != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" {
		t.Errorf("ID = %s", got)
	}
}
