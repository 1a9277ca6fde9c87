// Tells the failures that come before a request is sent from those that may come after.
import { isError } from "./errors.js";

const badCertificate = /^(CERT_|CRL_|UNABLE_TO_|ERROR_IN_C|ERR_TLS_CERT_|INVALID_(CA|PURPOSE)$|PATH_LENGTH_|HOSTNAME_MISMATCH)|SELF_SIGNED/;
const noCommonProtocol = /^ERR_SSL_(WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG|UNSUPPORTED_PROTOCOL)$/;
const refusedByServer = /^ERR_SSL_.*ALERT_(HANDSHAKE_FAILURE|PROTOCOL_VERSION|UNKNOWN_CA|.*CERTIFICATE)/;
/** Neither Node.js nor undici gives these a code of their own. */
const cutShort = /before secure TLS connection was established|when HTTP Tunneling/;
const longestChain = 10;

function causedBy(error: unknown, matches: (error: NodeJS.ErrnoException) => boolean, depth = 0): boolean {
  if (!isError(error) || depth > longestChain) return false;
  const { errors } = error as Partial<AggregateError>;
  if (Array.isArray(errors)) return errors.every((each) => causedBy(each, matches, depth + 1));
  return matches(error) || causedBy(error.cause, matches, depth + 1);
}

/** Reports whether TLS refused the connection, as for a bad certificate. A repeat would meet the same. */
export function refusedByTls(error: unknown): boolean {
  return causedBy(error, ({ code = "" }) => [badCertificate, noCommonProtocol, refusedByServer].some((codes) => codes.test(code)));
}

export function neverConnected(error: unknown): boolean {
  const whileConnecting = ({ syscall, code, message }: NodeJS.ErrnoException) =>
    syscall === "connect" || syscall === "getaddrinfo" || code === "UND_ERR_CONNECT_TIMEOUT" || cutShort.test(message);
  return causedBy(error, whileConnecting) || refusedByTls(error);
}
