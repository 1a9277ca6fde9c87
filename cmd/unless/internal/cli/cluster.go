package cli

import (
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) printCluster(cluster *wire.Cluster) {
	if cluster == nil {
		return
	}
	a.Printf("Cluster: %s", cluster.Summary)
	rows := [][]string{{"", "NODE", "STATE", "LEADS"}}
	for _, node := range cluster.Nodes {
		rows = append(rows, []string{"", terminal.Word(node.Name), node.State, phrase.Count(node.Leads, "shard")})
	}
	terminal.Table(a.Stdout, rows)
}
