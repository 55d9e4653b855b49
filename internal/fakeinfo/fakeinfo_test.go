package fakeinfo

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/redistest"
)

func run(t *testing.T) (*Info, *redis.Client) {
	m := miniredis.RunT(t)
	info := New("abc", func() time.Duration { return 90*time.Second + time.Millisecond })
	m.Server().SetPreHook(info.Hook)
	client := redis.NewClient(&redis.Options{Addr: m.Addr()})
	t.Cleanup(func() { _ = client.Close() })
	return info, client
}

func TestScriptsSeeChangesAndFlushes(t *testing.T) {
	info, client := run(t)
	info.Update(func(s *State) { s.EvictedKeys = 7 })
	got, err := client.Eval(t.Context(), `
		redis.call('set', 'k', 'v')
		redis.call('flushall')
		return redis.call('info', 'server') .. redis.call('INFO', 'Stats') ..
			redis.call('info', 'commandstats') .. redis.call('exists', 'k') .. ' keys'`, nil).Text()
	for _, want := range []string{
		"run_id:abc\r", "uptime_in_seconds:90\r", "evicted_keys:7\r", "cmdstat_flushall:calls=1,", "cmdstat_info:calls=2,", "0 keys",
	} {
		if !strings.Contains(got, "\n"+want) {
			t.Errorf("%q is not in %q, %v", want, got, err)
		}
	}
}

func TestEveryLineIsOneThatRedisWrites(t *testing.T) {
	_, fake := run(t)
	actual := redistest.Run(t, redistest.Redis7, 1)[0].Client()
	varying := regexp.MustCompile(`(run_id:|redis_version:|uptime_in_seconds:|usec=|usec_per_call=)[\w.]+`)
	for _, section := range []string{"server", "replication", "stats", "memory", "commandstats"} {
		want := "\n" + varying.ReplaceAllString(actual.Info(t.Context(), section).Val(), "$1")
		got, err := fake.Info(t.Context(), section).Result()
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(varying.ReplaceAllString(got, "$1")) {
			if !strings.Contains(want, "\n"+line) {
				t.Errorf("%q is not in %q", line, want)
			}
		}
	}
}
