package sqltest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

func postgres(data, port string) (recipe, error) {
	initdb, err := find(Postgres, "initdb", "/usr/lib/postgresql/*/bin")
	return recipe{
		initialize: []string{initdb, "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"},
		serve:      []string{filepath.Join(filepath.Dir(initdb), "postgres"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""},
		ready:      "database system is ready to accept connections",
		stop:       syscall.SIGQUIT, // Unlike SIGKILL, it also ends the children and frees shared memory.
		driver:     "pgx",
		dsn:        "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable",
	}, err
}

func mariadb(dir, port string) (recipe, error) {
	install, err := find(MariaDB, "mariadb-install-db", "/usr/bin")
	if err != nil {
		return recipe{}, err
	}
	server, err := find(MariaDB, "mariadbd", "/usr/sbin")
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir, "--innodb-log-file-size=16M"}
	return recipe{
		initialize: append(append([]string{install}, common...), "--auth-root-authentication-method=normal"),
		serve:      append(append([]string{server}, common...), "--bind-address=127.0.0.1", "--port="+port, "--socket="+filepath.Join(dir, "socket")),
		ready:      "ready for connections",
		stop:       os.Kill,
		driver:     "mysql",
		dsn:        "root@tcp(127.0.0.1:" + port + ")/test?timeout=30s",
	}, err
}

// find looks where Debian puts a program, and then on PATH.
func find(kind Kind, program, debianDir string) (string, error) {
	if found, _ := filepath.Glob(filepath.Join(debianDir, program)); len(found) > 0 {
		return found[len(found)-1], nil
	}
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("%w: no %s; run: sudo apt-get install %s", ErrNotInstalled, program, kind)
	}
	return filepath.EvalSymlinks(path)
}
