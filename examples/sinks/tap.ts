export interface Tap {
  transaction_id: string;
  tap_timestamp: string;
  card: string;
  fare: { amount: number };
}
