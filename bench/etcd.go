package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

type etcdMember struct {
	args []string
	cmd  *exec.Cmd
}

func (m *etcdMember) start() error {
	m.cmd = exec.Command(m.args[0], m.args[1:]...)
	return m.cmd.Start()
}

func (m *etcdMember) kill() {
	if m.cmd.Process != nil {
		_ = m.cmd.Process.Kill()
		_ = m.cmd.Wait()
	}
}

// startEtcd runs three members on their default settings, which sync every write to disk.
func (s *scene) startEtcd(ctx context.Context) (*cluster, error) {
	binary, err := exec.LookPath("etcd")
	if cache, cacheErr := os.UserCacheDir(); err != nil && cacheErr == nil {
		binary, err = exec.LookPath(filepath.Join(cache, "redlock", "etcd", "bin", "etcd"))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: etcd is not installed; install it with: apt-get install etcd-server", errSkip)
	}
	dir, err := s.tempDir()
	if err != nil {
		return nil, err
	}
	urls, err := freeURLs(6)
	if err != nil {
		return nil, err
	}
	c, peers := &cluster{site: site{URLs: urls[:3], Prefix: s.prefix}}, urls[3:]
	for i, url := range c.URLs {
		name := fmt.Sprint("m", i)
		member := &etcdMember{args: []string{
			binary, "--name", name, "--data-dir", filepath.Join(dir, name),
			"--listen-client-urls", url, "--advertise-client-urls", url,
			"--listen-peer-urls", peers[i], "--initial-advertise-peer-urls", peers[i],
			"--initial-cluster", fmt.Sprintf("m0=%s,m1=%s,m2=%s", peers[0], peers[1], peers[2]),
		}}
		if err := member.start(); err != nil {
			return nil, err
		}
		s.add(member.kill)
		c.etcd = append(c.etcd, member)
	}
	return c, awaitEtcd(ctx, c.URLs)
}

func awaitEtcd(ctx context.Context, urls []string) error {
	client, err := dialEtcd(urls)
	if err != nil {
		return err
	}
	defer client.Close()
	return await(ctx, "etcd to elect a leader", func(ctx context.Context) bool {
		_, err := client.Get(ctx, "ready")
		return err == nil
	})
}

func freeURLs(n int) (urls []string, _ error) {
	var done cleanup
	defer done.close()
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		done.addCloser(listener)
		urls = append(urls, "http://"+listener.Addr().String())
	}
	return urls, nil
}

func (s *scene) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "redlock-bench")
	if err == nil {
		s.add(func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}

func dialEtcd(urls []string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: urls, Logger: zap.NewNop()})
}

// openEtcd reuses sessions, but never two at once: mutexes of one session do not exclude each other.
func openEtcd(_ context.Context, at site, done *cleanup) (lockFunc, error) {
	client, err := dialEtcd(at.URLs)
	if err != nil {
		return nil, err
	}
	done.addCloser(client)
	var mu sync.Mutex
	var idle []*concurrency.Session
	take := func() (*concurrency.Session, error) {
		mu.Lock()
		if n := len(idle) - 1; n >= 0 {
			defer mu.Unlock()
			session := idle[n]
			idle = idle[:n]
			return session, nil
		}
		mu.Unlock()
		return concurrency.NewSession(client, concurrency.WithTTL(int(cmp.Or(at.TTL, time.Minute).Seconds())))
	}
	return func(ctx context.Context, name string) (grant, error) {
		session, err := take()
		if err != nil {
			return nil, err
		}
		mutex := concurrency.NewMutex(session, name)
		if err := mutex.Lock(ctx); err != nil {
			return nil, err
		}
		return peerGrant{
			token: mutex.Header().Revision,
			valid: func() bool { return session.Ctx().Err() == nil },
			release: func() error {
				err := mutex.Unlock(ctx)
				mu.Lock()
				defer mu.Unlock()
				idle = append(idle, session)
				return err
			},
		}, nil
	}, nil
}
