module github.com/redlock/redlock/bench

go 1.26.0

require github.com/redlock/redlock v0.0.0

replace github.com/redlock/redlock => ../
