# RSA as published: SFT imitates rational dialogues, and both seats then train in self-play.
data: {teacher: rational}
