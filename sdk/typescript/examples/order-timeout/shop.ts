// A shop that closes an order unless it is paid in time. Its tables and its actions never disagree.
import type pg from "pg";
import type { Duration, Inbox, Kind, Unless, Worker } from "unless-client";

export const shopSchema = `
  CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, status TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS restocks (order_id TEXT NOT NULL, items INTEGER NOT NULL)`;

export class Shop {
  readonly #closing: Kind<{ items: number }>;
  readonly #inbox: Inbox<pg.PoolClient>;

  constructor(
    unless: Unless,
    private readonly pool: pg.Pool,
    private readonly payWithin: Duration = "30m",
  ) {
    this.#closing = unless.kind("close");
    this.#inbox = unless.inbox(pool);
  }

  /** The order and its timeout commit together, or neither does. */
  async place(id: string, items: number): Promise<void> {
    const tx = await this.pool.connect();
    try {
      await tx.query("BEGIN");
      await this.#closing.schedule(id, { items }, { after: this.payWithin, tx });
      await tx.query("INSERT INTO orders VALUES ($1, 'unpaid')", [id]);
      await tx.query("COMMIT");
    } catch (error) {
      await tx.query("ROLLBACK");
      throw error;
    } finally {
      tx.release();
    }
  }

  /** Applies a payment, whose notice may come twice. It says whether this was the first. */
  pay(id: string, payment: string): Promise<boolean> {
    return this.#inbox.once(`payment:${payment}`, async (tx) => {
      await tx.query("UPDATE orders SET status = CASE status WHEN 'unpaid' THEN 'paid' ELSE 'refund due' END WHERE id = $1", [id]);
      await this.#closing.cancel(id, { reason: "paid", tx });
    });
  }

  /** Closes the orders that are overdue, and puts their items back once, even if a job is delivered twice. */
  worker(): Worker<{ items: number }> {
    return this.#closing.worker(
      this.#inbox.handler(async (tx, job) => {
        // A payment may commit just after the fire time.
        const { rowCount } = await tx.query("UPDATE orders SET status = 'closed' WHERE id = $1 AND status = 'unpaid'", [job.key]);
        if (rowCount) await tx.query("INSERT INTO restocks VALUES ($1, $2)", [job.key, job.payload.items]);
      }),
    );
  }

  async status(id: string): Promise<string | undefined> {
    const { rows } = await this.pool.query<{ status: string }>("SELECT status FROM orders WHERE id = $1", [id]);
    return rows[0]?.status;
  }
}
