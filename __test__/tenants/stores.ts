import { memoryStore } from 'hookline'
import { open, usePlaces } from '../stores/places.js'

/** Every kind of store. `newPlace()` gives a function that opens one more store on the same, empty state. */
export function useStores() {
  const memory = () => {
    const store = memoryStore()
    return () => store
  }
  const shared = usePlaces().filter(({ skip }) => !skip)
  return [
    { kind: 'memory', newPlace: memory },
    ...shared.map(({ kind, newPlace }) => ({
      kind,
      newPlace: () => {
        const place = newPlace()
        return () => open(place)
      },
    })),
  ]
}
