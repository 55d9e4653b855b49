package sim

import (
	"errors"
	"strconv"

	mini "github.com/alicebob/miniredis/v2/server"
	lua "github.com/yuin/gopher-lua"
)

// An interpreter runs scripts as Redis does, on any server.
type interpreter struct {
	state    *lua.LState
	compiled map[string]*lua.LFunction
	server   *server
}

// idle is no sync.Pool, since the race detector makes that drop a quarter of
// what it gets, and each new interpreter has to compile the script.
var idle = make(chan *interpreter, 1024)

func takeInterpreter() *interpreter {
	select {
	case in := <-idle:
		return in
	default:
	}
	in := &interpreter{state: lua.NewState(), compiled: map[string]*lua.LFunction{}}
	in.state.SetGlobal("redis", in.state.SetFuncs(in.state.NewTable(), map[string]lua.LGFunction{
		"call":  func(l *lua.LState) int { return in.call(l, true) },
		"pcall": func(l *lua.LState) int { return in.call(l, false) },
		"sha1hex": func(l *lua.LState) int {
			l.Push(lua.LString(sha1Hex(l.CheckString(1))))
			return 1
		},
	}))
	lib := in.state.GetGlobal("string").(*lua.LTable)
	for _, name := range []string{"match", "format"} {
		lib.RawSetString(name, in.state.NewFunction(remembering(lib.RawGetString(name).(*lua.LFunction).GFunction)))
	}
	return in
}

// remembering caches the results of a pure function that is slow here and sees
// the same few specs and markers again and again.
func remembering(pure lua.LGFunction) lua.LGFunction {
	cache := map[[10]lua.LValue][]lua.LValue{}
	return func(l *lua.LState) int {
		var key [10]lua.LValue
		for i := range l.GetTop() {
			key[i] = l.Get(i + 1)
		}
		results, known := cache[key]
		for _, result := range results {
			l.Push(result)
		}
		if known {
			return len(results)
		}
		for i := pure(l); i > 0; i-- {
			results = append(results, l.Get(-i))
		}
		if len(cache) > 1<<12 {
			clear(cache)
		}
		cache[key] = results
		return len(results)
	}
}

// eval runs a script on the arguments of EVAL that follow it. A fault in the
// script is a bug and not part of the simulated weather, so it panics.
func (s *server) eval(script string, args []string) any {
	in := takeInterpreter()
	defer func() { idle <- in }()
	l := in.state
	if in.compiled[script] == nil {
		fn, err := l.LoadString(script)
		if err != nil {
			panic(err)
		}
		in.compiled[script] = fn
	}
	keys, _ := strconv.Atoi(args[0])
	in.server = s
	l.SetGlobal("KEYS", stringTable(l, args[1:1+keys]))
	l.SetGlobal("ARGV", stringTable(l, args[1+keys:]))
	l.Push(in.compiled[script])
	l.Call(0, 1)
	defer l.Pop(1)
	return fromLua(l.Get(-1))
}

func stringTable(l *lua.LState, texts []string) *lua.LTable {
	t := l.CreateTable(len(texts), 0)
	for _, text := range texts {
		t.Append(lua.LString(text))
	}
	return t
}

func (in *interpreter) call(l *lua.LState, raises bool) int {
	command := make([]string, l.GetTop())
	for i := range command {
		command[i] = l.CheckString(i + 1)
	}
	reply := in.server.call(command...)
	if err, failed := reply.(error); failed && raises {
		l.RaiseError("%s", err)
	}
	l.Push(toLua(l, reply))
	return 1
}

func toLua(l *lua.LState, reply any) lua.LValue {
	switch r := reply.(type) {
	case int:
		return lua.LNumber(r)
	case string:
		return lua.LString(r)
	case mini.Simple:
		return field(l, "ok", string(r))
	case error:
		return field(l, "err", r.Error())
	case []any:
		t := l.CreateTable(len(r), 0)
		for _, item := range r {
			t.Append(toLua(l, item))
		}
		return t
	}
	return lua.LFalse
}

func field(l *lua.LState, name, text string) *lua.LTable {
	t := l.CreateTable(0, 1)
	t.RawSetString(name, lua.LString(text))
	return t
}

func fromLua(value lua.LValue) any {
	switch v := value.(type) {
	case lua.LNumber:
		return int(v)
	case lua.LString:
		return string(v)
	case *lua.LTable:
		if v.RawGetInt(1) == lua.LString("error") {
			panic(errors.New("an operation of the script failed: " + v.RawGetInt(2).String()))
		}
		items := make([]any, v.Len())
		for i := range items {
			items[i] = fromLua(v.RawGetInt(i + 1))
		}
		return items
	}
	return nil
}
