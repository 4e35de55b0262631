alter table accounts add check (balance >= 0);
