package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/wire"
)

func (a *app) requireEncryptionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "require-encryption on|off",
		Short: "Say whether a process with no encryption keys may store payloads",
		Long: `Say whether a process with no encryption keys is refused when it would store a payload.

A namespace requires encryption from its first encrypted payload on. Turn that off
while you hand out the keys, or to stop encrypting. It stays as you set it.`,
		Example:   "  unless require-encryption off",
		Args:      takes("on or off"),
		ValidArgs: []string{"on", "off"},
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if args[0] != "on" && args[0] != "off" {
				return exit.Usagef("give on or off, not %.32q", args[0])
			}
			request := wire.EncryptionRequest{Required: args[0] == "on"}
			result, err := client.Post[wire.EncryptionResult](cmd.Context(), a.client, "v1/encryption", request)
			if err != nil {
				return err
			}
			return a.Answer(result, "", func() {
				if result.Required {
					a.Printf("required: a process with no encryption keys cannot store payloads")
					return
				}
				a.Printf("not required: a process with no encryption keys stores its payloads unencrypted")
			})
		}),
	}
}
