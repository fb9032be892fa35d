import { isObservable, lastValueFrom } from 'rxjs';

/** Waits for what a user's function returned. An Observable does its work only once it is subscribed to. */
export async function finished(result: unknown): Promise<void> {
  await (isObservable(result) ? lastValueFrom(result, { defaultValue: undefined }) : result);
}
