package redistest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eachFlavor(t *testing.T, test func(*testing.T, Flavor)) {
	for _, flavor := range Flavors() {
		t.Run(string(flavor), func(t *testing.T) { test(t, flavor) })
	}
}

func TestRestartsKeepTheAddressAndOnlySavedData(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		servers, ctx := Run(t, flavor, 1), t.Context()
		s, client := servers[0], servers.Clients()[0]
		must(t, client.Set(ctx, "k", "saved", 0).Err())
		must(t, s.Client().Save(ctx).Err())
		must(t, client.Set(ctx, "k", "unsaved", 0).Err())
		must(t, s.Restart())
		if got, err := client.Get(ctx, "k").Result(); got != "saved" {
			t.Fatalf("after Restart: %q, %v", got, err)
		}
		must(t, s.RestartEmpty())
		if err := client.Get(ctx, "k").Err(); !errors.Is(err, redis.Nil) {
			t.Fatalf("after RestartEmpty: %v", err)
		}
	})
}

func TestAdminWorksUnderAnyAccessRules(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		for refusal, args := range map[string][]string{
			"NOAUTH":      {"--requirepass", "secret"},
			"NOPERM":      {"--user", "default", "on", "nopass", "+@all", "-get"},
			"CLUSTERDOWN": {"--cluster-enabled", "yes"},
		} {
			servers := Run(t, flavor, 1, args...)
			must(t, servers[0].Client().DBSize(t.Context()).Err())
			client := redis.NewClient(&redis.Options{Addr: servers[0].Addr(), MaxRetries: -1})
			if err := client.Get(t.Context(), "k").Err(); !redis.HasErrorPrefix(err, refusal) {
				t.Errorf("%v: got %v, want %s", args, err, refusal)
			}
			must(t, client.Close())
		}
	})
}

func TestServesTLSOnItsAddress(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its loopback certificate
	web.Close()
	key, err := x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)
	must(t, err)
	file := filepath.Join(t.TempDir(), "server.pem")
	must(t, os.WriteFile(file, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())

	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		s := Run(t, flavor, 1, "--port", "0", "--tls-port", Port,
			"--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")[0]
		client := s.newClient(&redis.Options{Addr: s.Addr(), TLSConfig: &tls.Config{RootCAs: roots}})
		must(t, client.Ping(t.Context()).Err())
		must(t, s.Client().Ping(t.Context()).Err())
	})
}

func TestNeverTakesAnotherServersPort(t *testing.T) {
	s := Run(t, Redis7, 1)[0]
	port := int(netip.MustParseAddrPort(s.Addr()).Port())
	refused := func(when string) {
		if other, err := startOn(port, s.binary, nil); !errors.Is(err, errPortTaken) {
			Servers{other}.Close()
			t.Fatalf("%s: %v", when, err)
		}
	}
	s.Kill()
	refused("while the server is down")
	must(t, s.Restart())
	must(t, s.claim.Close())
	refused("while a server without a claim listens")
}

func TestBadArgumentShowsTheServersComplaint(t *testing.T) {
	Run(t, Redis7, 1)
	if _, err := StartN(Redis7, 2, "--no-such-option", "1"); err == nil || !strings.Contains(err.Error(), "no-such-option") {
		t.Fatal(err)
	}
}

func TestMissingServerNamesTheInstallLine(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := Start(Redis7); !errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), "apt-get install") {
		t.Fatal(err)
	}
}
