package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type version struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// buildVersion reads what the go command stamped: a tag, or a pseudo-version that names the commit.
func buildVersion() version {
	v := version{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		v.Version = cmp.Or(info.Main.Version, v.Version)
	}
	return v
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print this program's version",
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.local(func(*cobra.Command, []string) error {
			v := buildVersion()
			return a.Answer(v, "", func() { a.Printf("unless %s (%s, %s)", v.Version, v.Go, v.Platform) })
		}),
	}
}
