// This file keeps the go command out of the clients' dependencies, some of which hold Go files.
module github.com/unless/unless/sdk

go 1.26
