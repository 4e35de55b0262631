export type AdoptReport = null;
